// Times, spans and schedules in words.

export const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

const formats = new Map();
let skew = 0;

/** "In 5 s" is counted on the server's clock, which a laptop's may be far from. */
export const setServerTime = (instant) => (skew = Date.parse(instant) - Date.now());
export const now = () => Date.now() + skew;

export const count = (number) => number.toLocaleString("en");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (name) => capital(name.replaceAll("_", " "));

/** `2030-01-31 09:00:00` in `zone`, or in UTC and marked so if this browser does not know the zone. */
export function wallTime(instant, zone = localZone) {
  try {
    if (!formats.has(zone)) {
      const two = "2-digit";
      const parts = { year: "numeric", month: two, day: two, hour: two, minute: two, second: two, hourCycle: "h23" };
      formats.set(zone, new Intl.DateTimeFormat("en", { timeZone: zone, ...parts }));
    }
  } catch {
    return `${wallTime(instant, "UTC")}Z`;
  }
  const parts = formats.get(zone).formatToParts(new Date(instant));
  const { year, month, day, hour, minute, second } = Object.fromEntries(parts.map((part) => [part.type, part.value]));
  return `${year.padStart(4, "0")}-${month}-${day} ${hour}:${minute}:${second}`;
}

export function span(ms) {
  if (ms < 999.5) return `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${+(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;
  const pair = (total, size, large, small) =>
    `${count(Math.floor(total / size))} ${large}${total % size ? ` ${total % size} ${small}` : ""}`;
  if (seconds < 3600) return pair(seconds, 60, "min", "s");
  const minutes = Math.round(seconds / 60);
  return minutes < 1440 ? pair(minutes, 60, "h", "min") : pair(Math.round(minutes / 60), 24, "d", "h");
}

export function relative(instant) {
  const seconds = Math.round((Date.parse(instant) - now()) / 1000);
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${span(seconds * 1000)}` : `${span(-seconds * 1000)} ago`;
}

const between = (from, to) => (from && to ? Math.max(0, Date.parse(to) - Date.parse(from)) : null);

export const duration = (run) => between(run.started_time, run.completed_time);

/** A retry keeps its occurrence's scheduled time, so only a first attempt can be called late. */
export const lateness = (run) => (run.attempt === 1 ? between(run.scheduled_time, run.started_time) : null);

/** `{time, days}` for a cron expression that is one time of day, daily (no `days`) or on some weekdays; else null. */
export function readCalendar(cron) {
  const found = /^(?:0+ )?(\d\d?) (\d\d?) [*?] \* (\S+)$/.exec(cron);
  if (!found) return null;
  const time = `${found[2].padStart(2, "0")}:${found[1].padStart(2, "0")}`;
  if (/^[*?]$/.test(found[3])) return { time };
  const days = new Set();
  for (const term of found[3].split(",")) {
    const ends = term.split("-").map((name) => DAYS.indexOf(capital(name.toLowerCase())));
    if (ends.includes(-1) || ends[0] > ends.at(-1)) return null;
    for (let day = ends[0]; day <= ends.at(-1); day++) days.add(DAYS[day]);
  }
  return { time, days: DAYS.filter((day) => days.has(day)) };
}

/** `25m` as "25 minutes". One with several units is clearer as it is. */
function spelt(period) {
  const [, number, unit] = /^(\d+)([dhms])$/.exec(period) ?? [];
  const name = { d: "day", h: "hour", m: "minute", s: "second" }[unit];
  return name ? `${number} ${name}${number === "1" ? "" : "s"}` : period;
}

/** Only a step that divides 60 is even: one of 59 fires at :00 and :59. */
function evenStep(cron) {
  const minutes = /^(?:0 )?[*0]\/(\d+) \* [*?] \* [*?]$/.exec(cron);
  const step = Number((minutes ?? /^[*0]\/(\d+) \* \* [*?] \* [*?]$/.exec(cron))?.[1]);
  return step > 1 && 60 % step === 0 ? `Every ${step} ${minutes ? "minutes" : "seconds"}` : null;
}

/** Null for a cron expression that is best shown as it is. */
export function scheduleInWords({ cron, fixed_rate, fixed_delay, at, zone }) {
  if (fixed_rate) return `Every ${spelt(fixed_rate).replace(/^1 (?=\w+$)/, "")}`;
  if (fixed_delay) return `${spelt(fixed_delay)} after each run`;
  if (at) return `Once, ${wallTime(at, zone).replace(/:00$/, "")}`;
  const calendar = readCalendar(cron);
  if (!calendar) return evenStep(cron);
  const days = calendar.days?.join(", ") ?? "Daily";
  return `${days === DAYS.slice(0, 5).join(", ") ? "Weekdays" : days} at ${calendar.time}`;
}

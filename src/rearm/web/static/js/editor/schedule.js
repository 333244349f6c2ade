// The editor's schedule. Whatever the user has not touched is sent back exactly as it was stored.

import { h } from "../dom.js";
import { DAYS, readCalendar, wallTime } from "../format.js";
import { Field, choices, elements, mistake } from "./fields.js";

const KINDS = ["Daily", "Weekly", "Interval", "Once", "Cron"];
const MEASURES = [
  ["fixed_rate", "From start to start (fixed rate)"],
  ["fixed_delay", "From the end of a run (fixed delay)"],
];

function kindOf({ cron, at, fixed_rate, fixed_delay }, calendar) {
  if (at) return "Once";
  if (fixed_rate || fixed_delay) return "Interval";
  if (cron && !calendar) return "Cron";
  return calendar?.days ? "Weekly" : "Daily";
}

export function scheduleForm(stored) {
  const calendar = readCalendar(stored.cron ?? "");
  const instantField = (name, label, hint) => {
    const shown = stored[name] && wallTime(stored[name], stored.zone).replace(" ", "T");
    return new Field(name, label, shown, { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59", hint });
  };
  const kind = choices("kind", "Kind of schedule", "radio", KINDS, [kindOf(stored, calendar)]);
  const days = choices("days", "Days", "checkbox", DAYS, calendar?.days ?? ["Mon"]);
  const time = new Field("time", "Time of day", calendar?.time ?? "09:00", { type: "time" });
  const every = new Field("fixed_rate|fixed_delay", "Every", stored.fixed_rate ?? stored.fixed_delay ?? "1h", {
    hint: "Such as 30s, 5m, 1h30m or 7d",
  });
  const measure = new Field("measure", "Measured", MEASURES[stored.fixed_delay ? 1 : 0][0], { options: MEASURES });
  const delay = new Field("initial_delay", "First run after", stored.initial_delay, {
    hint: "A wait such as 10m, instead of a start time",
  });
  const at = instantField("at", "Run at");
  const cron = new Field("cron", "Cron expression", stored.cron ?? "0 0 9 * * ?", {
    class: "mono",
    hint: "Second, minute, hour, day, month, weekday; or Unix’s five fields",
  });
  const zone = new Field("zone", "Time zone", stored.zone, { list: "zones" });
  const start = instantField("start_at", "Start");
  const end = instantField("end_at", "End", "Optional: no run comes after it");
  const shownFor = {
    Daily: [time, start, end],
    Weekly: [days, time, start, end],
    Interval: [every, measure, delay, start, end],
    Once: [at],
    Cron: [cron, start, end],
  };
  const all = [days, time, every, measure, at, cron, zone, delay, start, end];
  const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")].map((value) => h("option", { value }));
  const element = h("div", { class: "fields" }, elements(kind, ...all), h("datalist", { id: "zones" }, zones));

  function arrange() {
    const [chosen] = kind.values();
    for (const field of all) field.element.hidden = field !== zone && !shownFor[chosen].includes(field);
    start.hint.textContent = chosen === "Interval" ? "Optional: the first run" : "Optional: no run comes before it";
  }

  function calendarCron(weekly) {
    if (calendar && !kind.changed && !time.changed && !(weekly && days.changed)) return stored.cron;
    if (weekly && !days.values().length) throw mistake("days", "choose at least one day");
    const [hour, minute] = time.required("choose a time of day").split(":").map(Number);
    return weekly ? `0 ${minute} ${hour} ? * ${days.values().join(",").toUpperCase()}` : `0 ${minute} ${hour} * * ?`;
  }

  // The control drops fractions of a second, and cannot say which of a repeated hour is meant.
  const instant = (field) => (field.changed || (zone.changed && field.value) ? field.given : stored[field.name]);

  function read() {
    const [chosen] = kind.values();
    const common = { zone: zone.required("name a time zone") };
    if (chosen === "Once") return { ...common, at: instant(at) ?? at.required("choose a date and time") };
    Object.assign(common, { start_at: instant(start), end_at: instant(end) });
    if (chosen === "Cron") return { ...common, cron: cron.required("type an expression") };
    if (chosen !== "Interval") return { ...common, cron: calendarCron(chosen === "Weekly") };
    if (!every.given) throw mistake(measure.value, "give an interval");
    return { ...common, [measure.value]: every.given, initial_delay: delay.given };
  }

  kind.element.addEventListener("input", arrange);
  arrange();
  return { element, read };
}

// The schedule in words, its next times and its month: as one types, and as time passes.

import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { errorText } from "../errors.js";
import { capital, now, relative } from "../format.js";
import { language, t } from "../i18n.js";
import { clearErrors } from "../widgets/fields.js";
import { placeFaults } from "./faults.js";
import { isInGap, nextGap } from "./gaps.js";
import { dayContent, dayLabel, ifToday, legend, monthAndYear, monthGrid, turner, weekdayOf } from "./month.js";
import { Reading } from "./reading.js";

const TYPING_PAUSE = 150;
const PAUSE = 3000;
const DAY = 86_400_000;
const MOST_RUNS_COUNTED = 100;

export const inWords = (words) => capital(words[language()]);

const say = (text) => h("p", { class: "muted" }, text);
const isAboutRetry = (fault) => fault.field === "retry";

/** A mistake in the retry is for the save to name, and does not hide the schedule. */
async function ask(body) {
  try {
    return await call("POST", "preview", { body, reads: true });
  } catch (error) {
    if (!error.faults?.length || !error.faults.some(isAboutRetry)) throw error;
    return ask({ ...body, retry: undefined });
  }
}

/** What becomes of a run whose time of day the clocks will skip. That day is seldom among the next five. */
async function gapWarning(body, { times, zone }) {
  if (body.fixed_rate || body.fixed_delay || body.at || !times.length) return null;
  const gap = nextGap(zone, Date.parse(times[0]) - DAY);
  const time = gap && times.map((each) => each.slice(11, 16)).find((each) => isInGap(each, gap));
  if (!time) return null;
  const { days } = await ask({ ...body, month: gap.date.slice(0, 7) });
  return days.find((day) => day.date === gap.date).runs ? t("editor.runInGap", { ...gap, time }) : null;
}

async function load(body) {
  const answer = await ask(body);
  return { ...answer, inGap: await gapWarning(body, answer) };
}

/** `read(reading)` gives the request's body. It follows the form for as long as its element is on the page. */
export function previewPanel({ read, scheduleElement, retryCaution }) {
  const content = h("div", { class: "stack" });
  const title = t("editor.nextRuns");
  const element = h("aside", { class: "card padded preview", "aria-label": title }, h("h2", null, title), content);
  let month = "next";
  let latest = 0;
  let timer;

  function updateIn(delay) {
    latest += 1;
    clearTimeout(timer);
    timer = setTimeout(update, delay);
  }

  async function update() {
    if (!element.isConnected) return;
    const mine = latest;
    const reading = new Reading();
    const body = { ...read(reading), month };
    const answer = document.hidden ? null : await load(body).catch((error) => ({ error }));
    if (mine !== latest) return;
    const faults = [...reading.faults, ...(answer?.error?.faults ?? [])];
    if (faults.length) return showProblem(faults); // Only typing can mend these, so there is no need to ask again.
    updateIn(PAUSE);
    if (answer?.error) patch(content, say(errorText(answer.error)));
    else if (answer) show(answer, body);
  }

  function showProblem(faults) {
    // A field that has yet to be filled in is not marked, as nothing is wrong with it so far.
    const mistakes = faults.filter((fault) => !fault.unfinished);
    // One that a save has asked for keeps that mark.
    if (mistakes.length === faults.length) clearErrors(scheduleElement);
    const { sentences } = placeFaults(scheduleElement, mistakes);
    patch(content, say(sentences[0] ?? (mistakes.length ? t("editor.correctSchedule") : faults[0].text)));
  }

  function show({ times, zone, words, warnings, days, inGap }, body) {
    // A save checks more than a preview does, so its marks stay until something is typed.
    if (!scheduleElement.closest("[data-refused]")) clearErrors(scheduleElement);
    const aboutRetry = warnings.filter((warning) => warning.field?.startsWith("retry."));
    patch(retryCaution, aboutRetry.map(inWords).join("\n"));
    let lead = t("editor.inZone", { zone });
    if (!times.length) lead = body.enabled ? t("editor.noRunAhead") : t("editor.noRunWhileDisabled");
    if (body.follows && body.enabled) lead = t("editor.followerRuns");
    patch(
      content,
      h("div", null, h("p", { class: "words", "aria-live": "polite" }, inWords(words)), say(lead)),
      warnings.map((warning) => h("p", { class: "caution" }, inWords(warning))),
      inGap && h("p", { class: "caution" }, inGap),
      times.length > 0 && h("ol", null, times.map(timeItem)),
      times.length > 0 && body.fixed_delay && h("p", { class: "hint" }, t("editor.fixedDelayHint")),
      times.length > 0 && Date.parse(times[0]) < now() - PAUSE && h("p", { class: "hint" }, t("editor.pastHint")),
      !body.follows && grid(days, zone),
    );
  }

  function grid(days, zone) {
    const shown = days[0].date;
    function moved(months) {
      const date = new Date(month === "next" ? shown : month);
      date.setUTCMonth(date.getUTCMonth() + months);
      return date;
    }
    function turn(months) {
      month = moved(months).toISOString().slice(0, 7);
      updateIn(0);
    }
    const arrow = (label, months) => ({ label, year: moved(months).getUTCFullYear(), onclick: () => turn(months) });
    const arrows = [arrow(t("editor.previousMonth"), -1), arrow(t("editor.nextMonth"), 1)];
    const header = turner(h("strong", null, monthAndYear(shown)), ...arrows);
    const marks = days[0].kind ? ["has_runs", "day_off", "make_up"] : ["has_runs"];
    const cells = monthGrid(days, (day) => dayCell(day, zone));
    return h("section", null, header, cells, legend(marks));
  }

  updateIn(0);
  return { element, refresh: () => updateIn(TYPING_PAUSE) };
}

/** The server's text is already in the schedule's zone, by the rules that will run it. */
function timeItem(time) {
  const text = `${weekdayOf(time.slice(0, 10))} ${time.slice(0, 10)} ${time.slice(11, 19)}`;
  return h("li", null, h("time", { datetime: time, title: time }, text), h("span", { class: "muted" }, relative(time)));
}

function dayCell(day, zone) {
  let label = dayLabel(day);
  if (day.runs) {
    const values = { day: label, count: day.runs, time: day.first_run.slice(11, 16) };
    label = day.runs < MOST_RUNS_COUNTED ? t("editor.dayRuns", values) : t("editor.dayManyRuns", values);
  }
  const look = `day ${day.kind ?? ""} ${day.runs ? "has_runs" : ""}`;
  const attributes = { class: look, role: "img", title: label, "aria-label": label, ...ifToday(day, zone) };
  return h("span", attributes, dayContent(day));
}

// One stored task: what it is, and its history.

import { getTask } from "../api.js";
import { h } from "../dom.js";
import { capital, duration, lateness, localZone, wallTime } from "../format.js";
import { badge, facts, heading, icon, link, notice, schedule, sub, when } from "../widgets.js";
import { controls, nameOf, stateOf } from "./controls.js";
import { plot } from "./plot.js";
import { runLog } from "./runs.js";

const BACK = { href: link("tasks"), label: "Tasks" };

export function showTask(view) {
  const id = view.query.id;
  if (!id) return location.replace(link("tasks"));
  const log = runLog(view, id);
  const gone = (error) => (error.code === "not_found" ? null : Promise.reject(error));
  view.live(
    () => Promise.all([getTask(id).catch(gone), log.load()]),
    ([task, runs]) => {
      const zone = task?.definition?.zone ?? localZone;
      const plots = [plot("Duration", runs.items, duration, zone), plot("Lateness", runs.items, lateness, zone)];
      return [
        task ? summary(view, task) : missing(id),
        plots.some(Boolean) && h("section", { class: "plots", "data-key": "plots" }, plots),
        log.render(runs, zone),
      ];
    },
  );
}

const missing = (id) => [
  heading(id, { back: BACK }),
  notice("warn", "There is no such task", "It may have been deleted. Its runs stay in the log until they are pruned."),
];

function summary(view, task) {
  const { id, definition } = task;
  const { toggle, run, interrupt, remove } = controls(view, task);
  const tools = [
    task.running_on &&
      h("button", { "data-key": "stop", class: "danger", onclick: interrupt }, icon("stop"), "Interrupt"),
    definition && h("button", { "data-key": "run", onclick: run }, icon("play"), "Run now"),
    h("button", { "data-key": "toggle", onclick: toggle }, task.enabled ? "Disable" : "Enable"),
    h("button", { "data-key": "delete", class: "danger", onclick: remove }, "Delete"),
    h("a", { class: "button primary", href: link("edit", { id }) }, icon("edit"), "Edit"),
  ];
  return [
    heading(nameOf(task), { back: BACK, lead: definition?.description, tools }),
    definition ? details(task) : notice("bad", "This task cannot be read", capital(task.unreadable)),
  ];
}

function details(task) {
  const { id, handler, params, zone, pool, timeout, retry, start_at, end_at } = task.definition;
  const text = JSON.stringify(params, null, 2);
  return facts([
    ["State", [badge(stateOf(task)), task.running_on && sub(`on ${task.running_on}`)]],
    ["Schedule", schedule(task.definition)],
    ["Next run", when(task.next_run_time, zone)],
    ["Id", [h("code", null, id), sub(`revision ${task.revision}`)]],
    ["Handler", h("code", null, handler)],
    ["Pool", pool],
    ["Timeout", timeout ?? "None"],
    ["Retries", retry?.attempts > 1 ? `${retry.attempts} attempts in all, the second after ${retry.delay}` : "None"],
    start_at && ["Starts", wallTime(start_at, zone)],
    end_at && ["Ends", wallTime(end_at, zone)],
    text !== "{}" && ["Parameters", h("pre", null, text.length < 120 ? text.replace(/\n */g, " ") : text), true],
  ]);
}

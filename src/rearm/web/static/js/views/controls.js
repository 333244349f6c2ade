// What can be done to a stored task, and what state it is in. The list and the task's own page share these.

import { callTask } from "../api.js";
import { h } from "../dom.js";
import { now, words } from "../format.js";
import { confirmed, link, toast, tone } from "../widgets.js";

const RECENT = 10;
const OVERDUE_AFTER = 15_000;

export const nameOf = (task) => task.definition?.title.trim() || task.id;

export function stateOf(task) {
  if (task.unreadable) return "unreadable";
  if (task.running_on) return "running";
  if (!task.enabled) return "disabled";
  if (!task.next_run_time) return "finished";
  return now() - Date.parse(task.next_run_time) > OVERDUE_AFTER ? "overdue" : "scheduled";
}

/** Oldest first, as one reads. */
export function outcomeStrip({ recent_outcomes: recent }) {
  const label = recent.length ? `Newest first: ${recent.map(words).join(", ")}` : "No runs yet";
  const slots = Array.from({ length: RECENT }, (_, place) => recent[RECENT - 1 - place]);
  const bars = slots.map((outcome) => h("i", outcome && { class: tone(outcome), title: words(outcome) }));
  return h("span", { class: "strip", role: "img", "aria-label": label }, bars);
}

export function controls(view, task) {
  const name = `“${nameOf(task)}”`;
  const post = (action) => callTask("POST", task.id, { action });
  // Each action answers with what to tell the user, or with nothing if they changed their mind.
  const acting = (action) => async () => {
    try {
      const message = await action();
      if (message) toast(message);
    } catch (error) {
      toast(error.message, "bad");
    }
    view.refresh();
  };
  return {
    toggle: acting(async () => {
      await post(task.enabled ? "disable" : "enable");
      return `${task.enabled ? "Disabled" : "Enabled"} ${name}`;
    }),
    run: acting(async () => {
      await post("run");
      return `Asked for a run of ${name}`;
    }),
    interrupt: acting(async () => {
      const consequence = "The current run is asked to stop, and is not retried. The schedule goes on.";
      if (!(await confirmed(`Interrupt ${name}?`, consequence, "Interrupt"))) return null;
      return (await post("interrupt")).interrupted ? `Asked ${name} to stop` : `${name} had already ended`;
    }),
    remove: acting(async () => {
      const consequence = "This cannot be undone. A run in progress finishes, and past runs stay in the log.";
      if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return null;
      await callTask("DELETE", task.id);
      if (view.name === "task" && !view.closed) location.replace(link("tasks"));
      document.getElementById("view").focus({ preventScroll: true }); // the button is about to go
      return `Deleted ${name}`;
    }),
  };
}

// The run log: that of all tasks as a view, and one task's as part of its page.

import { h } from "../dom.js";
import { duration, lateness, localZone, span, wallTime, words } from "../format.js";
import { badge, cell, empty, heading, icon, link, nothing, pager, table } from "../widgets.js";

const PAGE = 50;
const OUTCOMES = ["succeeded", "failed", "timed_out", "interrupted", "missed", "skipped", "lost", "running"];
const COLUMNS = ["Outcome", "Scheduled", "Late by", "Duration", "Attempt", "Node", "(Details)"];

export function showRuns(view) {
  const log = runLog(view);
  view.live(log.load, (runs) => [
    heading("Runs", { lead: "Every stored task’s runs on every node, newest first." }),
    log.render(runs, localZone),
  ]);
}

export function runLog(view, id) {
  const opened = new Set();

  function rows(run, zone) {
    const key = JSON.stringify([run.name, run.scheduled_time, run.attempt, run.started_time]);
    const onclick = () => {
      if (!opened.delete(key)) opened.add(key);
      view.redraw();
    };
    const spanOf = (ms) => (ms == null ? nothing() : span(ms));
    const open = opened.has(key);
    const traced = run.error?.includes("Traceback");
    const label = traced ? "Traceback" : "Details";
    const more = h("button", { class: "quiet", "aria-expanded": String(open), onclick }, label, icon("down"));
    const task = h("a", { class: "name clip", href: link("task", { id: run.name }), title: run.name }, run.name);
    const cells = [
      !id && h("td", { class: "task" }, task),
      h("td", { class: "outcome" }, badge(run.outcome)),
      h("td", { class: "scheduled" }, wallTime(run.scheduled_time, zone)),
      cell("Late by", spanOf(lateness(run))),
      cell("Duration", spanOf(duration(run))),
      cell("Attempt", run.attempt),
      h("td", { class: "node", "data-label": "Node" }, h("span", { class: "clip", title: run.node }, run.node)),
      h("td", { class: "details" }, run.error && h("div", { class: "actions" }, more)),
    ].filter(Boolean);
    const trace = () => h("td", { colspan: cells.length }, h("pre", { class: !traced && "prose" }, run.error));
    return [h("tr", { "data-key": key }, cells), open && h("tr", { class: "trace", "data-key": `${key}+` }, trace())];
  }

  function filter() {
    const onchange = (event) => view.update({ outcome: event.target.value, page: null });
    const option = (value) => h("option", { value, selected: value === view.query.outcome }, words(value));
    const any = h("option", { value: "" }, "All outcomes");
    return h("select", { "aria-label": "Outcome", onchange }, any, OUTCOMES.map(option));
  }

  return {
    async load() {
      const outcome = view.query.outcome;
      return { outcome, ...(await view.loadPage("runs", PAGE, { id, outcome })) };
    },
    render({ outcome, items, total }, zone) {
      const none = outcome
        ? empty("search", "No run matches", "No run in the log has this outcome.")
        : empty("clock", "No runs yet", "Each run is listed here as it starts, with its node and outcome.");
      const body = items.map((run) => rows(run, zone));
      return h(
        "section",
        { class: "card", "data-key": "runs", "aria-label": "Runs" },
        h("div", { class: "toolbar" }, filter(), h("span", { class: "sub" }, `Times are in ${zone}`)),
        body.length ? [table("runs", id ? COLUMNS : ["Task", ...COLUMNS], body), pager(view, total, PAGE)] : none,
      );
    },
  };
}

// The list of stored tasks.

import { h } from "../dom.js";
import { badge, cell, empty, heading, icon, link, nothing, pager, schedule } from "../widgets.js";
import { searchBox, sub, table, when } from "../widgets.js";
import { controls, nameOf, outcomeStrip, stateOf } from "./controls.js";

const PAGE = 25;
const COLUMNS = ["(Enabled)", "Task", "State", "Schedule", "Next run", "Recent runs", "(Actions)"];

export function showTasks(view) {
  const create = () => h("a", { class: "button primary", href: link("new") }, icon("plus"), "New task");
  const none = (search) =>
    search
      ? empty("search", "No task matches", `No id, title, handler or description has “${search}”.`)
      : empty("clock", "No tasks yet", "A task calls one of the application’s handlers on a schedule.", create());
  const load = async () => {
    const search = view.query.search?.trim();
    return { search, ...(await view.loadPage("tasks", PAGE, { search })) };
  };
  view.live(load, ({ search, items, total }) => {
    const rows = items.map((task) => row(view, task));
    return [
      heading("Tasks", { lead: "Kept in the database, and run once across all nodes.", tools: create() }),
      h(
        "section",
        { class: "card" },
        searchBox(view, "Search by id, title or handler"),
        rows.length ? [table("tasks", COLUMNS, rows), pager(view, total, PAGE)] : none(search),
      ),
    ];
  });
}

function row(view, task) {
  const { id, definition } = task;
  const name = nameOf(task);
  const { toggle, run, interrupt, remove } = controls(view, task);
  const named = (verb) => ({ title: verb, "aria-label": `${verb}: ${name}`, "data-key": verb });
  const button = (verb, symbol, onclick, kind = "") =>
    h("button", { class: `quiet square ${kind}`, ...named(verb), onclick }, icon(symbol));
  const onOff = { class: "switch", role: "switch", "aria-checked": String(task.enabled), onclick: toggle };
  return h(
    "tr",
    { "data-key": id },
    cell(null, h("button", { ...onOff, ...named("Enabled") })),
    cell(
      null,
      h("a", { class: "name clip", href: link("task", { id }), title: name }, name),
      sub(definition ? `${name === id ? "" : `${id} · `}${definition.handler}` : "Save it again, or delete it"),
    ),
    cell(null, h("span", { title: task.running_on && `On ${task.running_on}` }, badge(stateOf(task)))),
    cell("Schedule", definition ? schedule(definition) : nothing()),
    cell("Next run", when(task.next_run_time, definition?.zone)),
    cell(null, outcomeStrip(task)),
    cell(
      null,
      h(
        "div",
        { class: "actions" },
        task.running_on && button("Interrupt", "stop", interrupt, "danger"),
        definition && button("Run now", "play", run),
        h("a", { class: "button quiet square", href: link("edit", { id }), ...named("Edit") }, icon("edit")),
        button("Delete", "trash", remove, "danger"),
      ),
    ),
  );
}

// The tasks that the serving process scheduled in code.

import { h } from "../dom.js";
import { localZone, relative } from "../format.js";
import { badge, cell, empty, heading, nothing, pager, searchBox, sub, table, when } from "../widgets.js";

const PAGE = 25;
const COLUMNS = ["Task", "State", "Trigger", "Next run", "Last run"];

export function showMemory(view) {
  const lead = `Scheduled in this process’s code, so read-only here. Times are in ${localZone}.`;
  const none = (search) =>
    search
      ? empty("search", "No task matches", `No name has “${search}”.`)
      : empty("clock", "No in-memory tasks", "Tasks that this process gives straight to its scheduler appear here.");
  const load = async () => {
    const search = view.query.search?.trim();
    return { search, ...(await view.loadPage("memory-tasks", PAGE, { search })) };
  };
  view.live(load, ({ search, items, total }) => [
    heading("In memory", { lead }),
    h(
      "section",
      { class: "card" },
      searchBox(view, "Search by name"),
      items.length ? [table("memory", COLUMNS, items.map(row)), pager(view, total, PAGE)] : none(search),
    ),
  ]);
}

function row({ name, state, trigger, next_run_time, last_run: last }) {
  const outcome = last && [badge(last.outcome), sub(relative(last.completed_time ?? last.scheduled_time))];
  return h(
    "tr",
    { "data-key": name },
    cell(null, h("span", { class: "name clip", title: name }, name)),
    cell("State", badge(state)),
    cell("Trigger", h("code", null, trigger)),
    cell("Next run", when(next_run_time)),
    cell("Last run", outcome ?? nothing()),
  );
}

// The address's fragment chooses the view.

import { h } from "./dom.js";
import { showEditor } from "./editor/editor.js";
import { View } from "./view.js";
import { loadHealth, showHealth } from "./views/health.js";
import { showMemory } from "./views/memory.js";
import { showRuns } from "./views/runs.js";
import { showTask } from "./views/task.js";
import { showTasks } from "./views/tasks.js";
import { confirmed } from "./widgets.js";

const VIEWS = new Map([
  ["tasks", { show: showTasks, title: "Tasks" }],
  ["task", { show: showTask, title: "Task", section: "tasks" }],
  ["new", { show: showEditor, title: "New task", section: "tasks" }],
  ["edit", { show: showEditor, title: "Edit task", section: "tasks" }],
  ["memory", { show: showMemory, title: "In memory" }],
  ["runs", { show: showRuns, title: "Runs" }],
  ["health", { show: showHealth, title: "Health" }],
]);

const main = document.getElementById("view");
let view = null;

function route() {
  const [, wanted, search] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash);
  const name = VIEWS.has(wanted) ? wanted : "tasks";
  const { show, title, section = name } = VIEWS.get(name);
  const query = Object.fromEntries(new URLSearchParams(search));
  const root = h("div", { class: "stack" });
  main.replaceChildren(root);
  if (view) {
    view.close();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  document.title = `${query.id ?? title} · rearm`;
  for (const tab of document.querySelectorAll(".bar nav a")) {
    tab.ariaCurrent = tab.hash === `#/${section}` ? "page" : null;
  }
  view = new View(root, name, query);
  show(view);
}

async function watchHealth() {
  if (!document.hidden) await loadHealth().catch(() => {}); // the dot in the bar shows a failure
  setTimeout(watchHealth, 10_000);
}

addEventListener("hashchange", route);
addEventListener("visibilitychange", () => document.hidden || view.refresh());
addEventListener("beforeunload", (event) => view.hasDraft && event.preventDefault());
addEventListener("click", async (event) => {
  const target = event.target.closest("a[href]");
  if (!view.hasDraft || !target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (await confirmed("Discard your changes?", "They have not been saved.", "Discard")) location.assign(target.href);
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, dialog *")) {
    event.preventDefault();
    search.focus();
  }
});
watchHealth().then(() => view.redraw());
route();

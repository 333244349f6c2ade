// The small parts that views share.

import { queryString } from "./api.js";
import { h, svg } from "./dom.js";
import { capital, count, relative, scheduleInWords, wallTime, words } from "./format.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const ICONS = {
  alert: `${RING}M12 7.5v5M12 16.2v.1`,
  check: `${RING}M8 12.5l3 3 5-6`,
  clock: `${RING}M12 7v5l3 2`,
  down: "M6 9l6 6 6-6",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  left: "M15 6l-6 6 6 6",
  play: "M7 4.5v15l12-7.5z",
  plus: "M12 5v14M5 12h14",
  right: "M9 6l6 6-6 6",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5",
  stop: `${RING}M9.5 9.5h5v5h-5z`,
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};
const TONES = {
  good: ["succeeded", "scheduled", "waiting"],
  bad: ["failed", "timed_out", "lost", "unreadable"],
  warn: ["interrupted", "missed", "overdue", "queued"],
  busy: ["running"],
};

export const link = (view, query = {}) => `#/${view}${queryString(query)}`;
export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "idle";
export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, words(state));
export const sub = (text) => h("span", { class: "sub clip", title: text }, text);
export const nothing = () => h("span", { class: "muted" }, "–");
export const when = (instant, zone) => (instant ? [relative(instant), sub(wallTime(instant, zone))] : nothing());

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export function schedule(definition) {
  const { cron, zone } = definition;
  const text = scheduleInWords(definition);
  return [h(text ? "span" : "code", { class: "clip", title: cron ?? text }, text ?? cron), sub(zone)];
}

export function heading(title, { lead, back, tools } = {}) {
  const way = back && h("a", { class: "back", href: back.href }, icon("left"), back.label);
  const text = h("div", null, way, h("h1", null, title), lead && h("p", { class: "prose" }, lead));
  return h("header", { class: "heading" }, text, tools && h("div", { class: "row" }, tools));
}

export const notice = (kind, title, text, action) =>
  h(
    "div",
    { class: `notice ${kind}`, role: kind === "bad" && "alert", "data-key": title },
    icon(kind === "good" ? "check" : "alert"),
    h("div", null, h("strong", null, title), text),
    action,
  );

export const empty = (symbol, title, text, action) =>
  h("div", { class: "empty", "data-key": "empty" }, icon(symbol), h("h2", null, title), h("p", null, text), action);

export const skeleton = () =>
  h("div", { class: "card skeleton", role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"), h("i"));

/** `entries` are `[label, content, wide]`; a falsy one is left out. */
export const facts = (entries) =>
  h(
    "dl",
    { class: "card padded facts" },
    entries
      .filter(Boolean)
      .map(([label, value, wide]) => h("div", { class: wide && "wide" }, h("dt", null, label), h("dd", null, value))),
  );

/** A column whose name is in brackets shows no heading, though it is read out. */
export function table(kind, columns, rows) {
  const heads = columns.map((column) => {
    const name = column.replace(/[()]/g, "");
    const text = name === column ? name : h("span", { class: "unseen" }, name);
    return h("th", { scope: "col", class: `col-${name.toLowerCase().split(" ")[0]}` }, text);
  });
  return h("table", { class: kind }, h("thead", null, h("tr", null, heads)), h("tbody", null, rows));
}

export const cell = (label, ...content) => h("td", { "data-label": label }, content);

export function pager(view, total, size) {
  const page = view.page;
  const last = Math.ceil(total / size);
  // Not `disabled`, which would drop the focus on reaching the last page.
  const step = (label, symbol, to) => {
    const off = to < 1 || to > last;
    const onclick = () => off || view.update({ page: to });
    return h("button", { class: "square", "aria-label": label, "aria-disabled": String(off), onclick }, icon(symbol));
  };
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    `${count((page - 1) * size + 1)}–${count(Math.min(page * size, total))} of ${count(total)}`,
    last > 1 &&
      h(
        "div",
        { class: "row" },
        step("Previous page", "left", page - 1),
        `Page ${count(page)} of ${count(last)}`,
        step("Next page", "right", page + 1),
      ),
  );
}

export function searchBox(view, placeholder) {
  const oninput = (event) => view.update({ search: event.target.value, page: null }, 200);
  const attributes = { type: "search", "aria-label": "Search", "aria-keyshortcuts": "/", maxlength: 200, oninput };
  const input = h("input", { ...attributes, placeholder, value: view.query.search });
  return h("div", { class: "toolbar" }, h("div", { class: "search" }, icon("search"), input));
}

export function toast(text, kind = "") {
  const element = h("div", { class: `toast ${kind}` }, capital(text));
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), kind ? 8000 : 3500);
}

export function confirmed(question, consequence, verb) {
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h("h2", null, question),
    h("p", null, consequence),
    h(
      "div",
      { class: "row" },
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: "destructive", onclick: () => dialog.close("yes") }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

// Creating and editing a stored task.

import { callTask, get, getTask } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import { nameOf } from "../views/controls.js";
import { loadHealth } from "../views/health.js";
import { empty, heading, link, notice, skeleton, toast } from "../widgets.js";
import { Field, clearErrors, elements, mistake, showError } from "./fields.js";
import { narrowed, optionsForm } from "./options.js";
import { parametersForm } from "./parameters.js";
import { previewPanel } from "./preview.js";
import { scheduleForm } from "./schedule.js";

const LIST = { href: link("tasks"), label: "Tasks" };
const NO_HANDLERS = "A task calls a function that the application has registered with @manager.handler.";

export async function showEditor(view) {
  const show = (...parts) => view.root.replaceChildren(...parts.filter(Boolean));
  view.hasDraft = false;
  show(skeleton());
  let task, handlers, health;
  try {
    const wanted = view.name === "edit" ? getTask(view.query.id) : null;
    [task, { items: handlers }, health] = await Promise.all([wanted, get("handlers"), loadHealth()]);
  } catch (error) {
    const again = h("button", { onclick: () => showEditor(view) }, "Try again");
    const trouble = notice("bad", "This cannot be loaded", capital(error.message), again);
    return show(heading("Editor", { back: LIST }), trouble);
  }
  if (view.closed) return;
  const back = task ? { href: link("task", { id: task.id }), label: "Back to the task" } : LIST;
  const top = heading(task ? `Edit ${nameOf(task)}` : "New task", { back });
  if (!task && !handlers.length) {
    return show(top, h("div", { class: "card" }, empty("alert", "No handlers", NO_HANDLERS)));
  }
  show(
    top,
    task?.unreadable && notice("warn", "The stored definition cannot be read", "Saving replaces it with this one."),
    editorForm(view, task, handlers, health, back.href),
  );
  if (!task) view.root.querySelector("input").focus();
}

function handlerForm(stored, handlers) {
  const names = new Set([...handlers.map((each) => each.name), stored.handler].filter(Boolean));
  const options = [...names].map((name) => [name, name]);
  const first = stored.handler ?? (names.size === 1 ? options[0][0] : "");
  if (!first) options.unshift(["", "Choose…"]);
  const field = new Field("handler", "Handler", first, { wide: true, options });
  const element = h("div", { class: "fields" }, field.element);
  const forms = new Map(); // so that looking at another handler loses nothing that was typed

  function arrange() {
    const name = field.value;
    const handler = handlers.find((each) => each.name === name);
    if (!forms.has(name)) forms.set(name, parametersForm(handler, name === stored.handler ? stored.params : {}));
    field.hint.textContent = handler?.description.split("\n\n")[0] ?? (name && "This process lacks this handler.");
    field.element.nextSibling?.remove();
    element.append(forms.get(name).element);
  }

  function read() {
    field.required("choose a handler");
    return { handler: field.value, params: forms.get(field.value).read() };
  }

  field.element.addEventListener("input", arrange);
  arrange();
  return { element, read };
}

function editorForm(view, task, handlers, health, wayBack) {
  const stored = task?.definition ?? { zone: health.zone };
  const id = new Field("id", "Id", task?.id, { readonly: Boolean(task), hint: "Unique, and cannot be changed later" });
  const title = new Field("title", "Title", stored.title, { hint: "Optional: shown in place of the id" });
  const description = new Field("description", "Description", stored.description, { tag: "textarea", wide: true });
  const enabled = new Field("enabled", "Enabled", task?.enabled ?? true, { type: "checkbox", wide: true });
  const parts = [handlerForm(stored, handlers), scheduleForm(stored), optionsForm(stored, Object.keys(health.pools))];
  const [handler, schedule, options] = parts;
  const trouble = h("div");
  const button = h("button", { class: "primary" }, task ? "Save changes" : "Create task");
  const cancel = h("a", { class: "button", href: wayBack, onclick: () => void (view.hasDraft = false) }, "Cancel");
  const section = (name, ...content) => h("section", { class: "card padded" }, h("h2", null, name), content);
  const summary = h("summary", null, h("h2", null, "Options"), h("span", { class: "muted" }, "Pool, timeout, retries"));
  const form = h(
    "form",
    { class: "editor", novalidate: true, onsubmit: submit },
    section("Task", h("div", { class: "fields" }, elements(id, title, description, enabled))),
    section("What to run", handler.element),
    section("When", schedule.element),
    previewPanel(schedule, task?.id),
    h("details", { class: "card padded" }, summary, options.element),
    h("div", { class: "card footer" }, trouble, h("div", { class: "row" }, button, cancel)),
  );
  form.addEventListener("input", (event) => {
    view.hasDraft = true;
    clearErrors(event.target.closest(".field"));
  });

  async function submit(event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    clearErrors(form);
    trouble.replaceChildren();
    const text = (field) => (field.changed ? field.value : stored[field.name]);
    try {
      const key = task?.id ?? id.required("give the task an id");
      const body = { title: text(title), description: text(description), enabled: enabled.value };
      Object.assign(body, ...parts.map((part) => part.read()), { if_revision: task?.revision ?? 0 });
      const saved = await callTask("PUT", key, { body });
      toast(`Saved “${nameOf(saved)}”`);
      if (!view.closed) location.replace(link("task", { id: key }));
    } catch (error) {
      explain(error);
    }
    button.ariaDisabled = null;
  }

  function explain(error) {
    if (error.code === "conflict" && task) {
      const reload = h("button", { type: "button", onclick: () => showEditor(view) }, "Load their version");
      const text = "Nothing was saved. Loading their version discards what you have changed here.";
      return trouble.append(notice("bad", "Someone else changed this task meanwhile", text, reload));
    }
    const cause = error.code === "conflict" ? mistake("id", "a task has this id already") : narrowed(error);
    const control = showError(form, cause);
    if (control) control.focus();
    else trouble.append(notice("bad", "The task was not saved", capital(error.message)));
  }

  return form;
}

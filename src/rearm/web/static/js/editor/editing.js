// One person's editing of one task: the form, its saves, and what becomes of a save that does not simply succeed.

import { call, callTask, getTask, withExactParams } from "../api.js";
import { h } from "../dom.js";
import { ApiError, errorText } from "../errors.js";
import { joined } from "../format.js";
import { t } from "../i18n.js";
import { backTo, go } from "../router.js";
import { nameOf } from "../views/controls.js";
import { heading, link, notice } from "../widgets/basics.js";
import { noteField, toast } from "../widgets/dialog.js";
import { clearErrors } from "../widgets/fields.js";
import { changeList, chooseVersions, wordsOf } from "./conflict.js";
import { learnCrons } from "./crons.js";
import { placeFaults } from "./faults.js";
import { taskForm } from "./form.js";
import { canonical, compare, merged } from "./merging.js";
import { inWords } from "./preview.js";
import { Reading } from "./reading.js";
import { triggerOf } from "./schedule.js";

// After one of these, only the task itself can tell what happened. A proxy's error page is "unexpected".
const REFUSED = ["conflict", "not_found"];
const IN_DOUBT = ["unanswered", "unexpected", "unavailable"];

export class Editing {
  #view;
  #offered;
  #form;

  /** The stored task that the form is based on, or null while there is none. */
  #task;

  /** The draft that the form would give if it held that task, untouched. */
  #base;

  /** The saves whose replies never came. One of them may yet turn out to have been made. */
  #doubtful = [];

  #edits = 0;
  #top = h("div", { class: "stack" });
  #status = h("div", { class: "status" });
  #note = noteField();
  #save = h("button", { class: "primary" });
  #cancel = h("a", { class: "button", onclick: () => this.#setUnsaved(false) }, t("common.cancel"));

  /** The task's crons must have been through `learnCrons`. */
  constructor(view, task, offered) {
    this.#view = view;
    this.#offered = offered;
    this.#form = taskForm(this.#draftOf(task), offered);
    this.#baseOn(task, this.#form.read(new Reading()));
    const form = h(
      "form",
      { class: "editor", novalidate: true, onsubmit: (event) => this.#submit(event) },
      this.#form.element,
      h("div", { class: "card padded" }, this.#note.element),
      h("div", { class: "card footer" }, this.#status, h("div", { class: "row" }, this.#save, this.#cancel)),
    );
    form.addEventListener("input", ({ target }) => {
      this.#setUnsaved(true);
      if (target !== this.#note.control) this.#edits += 1;
      clearErrors(target.closest(".field") ?? target);
      this.#form.element.toggleAttribute("data-refused", false);
    });
    view.root.replaceChildren(this.#top, form);
    if (!task) this.#form.idControl.focus();
  }

  #draftOf(task) {
    return { id: task?.id, zone: this.#offered.zone, ...task?.definition, enabled: task?.enabled ?? true };
  }

  #setUnsaved(isUnsaved) {
    this.#view.hasUnsaved = () => isUnsaved;
  }

  #baseOn(task, base) {
    this.#task = task;
    this.#base = base;
    const back = task ? { href: link("task", { id: task.id }), label: t("editor.backToTask") } : backTo("tasks");
    const title = task ? t("editor.editTitle", { name: nameOf(task) }) : t("editor.newTitle");
    this.#top.replaceChildren(heading(title, { back }));
    if (task?.unreadable) this.#top.append(notice("warn", t("editor.unreadable"), t("editor.unreadableText")));
    this.#save.textContent = task ? t("editor.save") : t("editor.create");
    this.#cancel.href = back.href;
  }

  #tell(kind, title, text) {
    // The user may have left during a slow save, and must still hear how it went.
    if (this.#view.closed) return toast(title, kind === "good" ? "" : "bad");
    const element = notice(kind, title, text);
    element.role = "alert";
    this.#status.replaceChildren(element);
  }

  async #submit(event) {
    event.preventDefault();
    if (this.#save.ariaDisabled) return;
    const { idControl } = this.#form;
    const hadFixedId = idControl.readOnly;
    const before = this.#task;
    this.#save.ariaDisabled = "true";
    idControl.readOnly = true;
    clearErrors(this.#form.element);
    this.#status.replaceChildren();
    try {
      await this.#trySave();
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error);
      this.#refuse(error);
    }
    idControl.readOnly = hadFixedId || this.#task !== before;
    this.#save.ariaDisabled = null;
  }

  #refuse(error) {
    if (!error.faults?.length) return this.#tell("bad", t("editor.notSaved"), errorText(error));
    const { labels, sentences } = placeFaults(this.#form.element, error.faults);
    this.#form.element.toggleAttribute("data-refused", true);
    if (labels.length) sentences.unshift(t("editor.correctFields", { labels: joined(labels) }));
    this.#tell("bad", t("editor.notSaved"), sentences.join("\n"));
    this.#form.element.querySelector("[aria-invalid]")?.focus();
  }

  /** The form's draft, with the definition that it would be stored as. Throws the form's and the server's faults. */
  async #check() {
    const edits = this.#edits;
    const reading = new Reading();
    const draft = this.#form.read(reading);
    const { enabled, ...body } = draft;
    try {
      const checked = await call("POST", "check", { body, reads: true, parse: withExactParams });
      if (!reading.error) return { draft, edits, ...checked };
    } catch (error) {
      if (!error.faults?.length && !reading.error) throw error;
      // A parameter that is missing has been named already, beside its own field.
      const lacksParameter = reading.faults.some((fault) => fault.field.startsWith("params"));
      reading.faults.push(...(error.faults ?? []).filter((fault) => !(lacksParameter && fault.field === "params")));
    }
    throw reading.error;
  }

  async #trySave() {
    const attempt = await this.#check();
    const { draft } = attempt;
    const body = { ...draft, if_revision: this.#task?.revision ?? 0 };
    try {
      this.#saved(await callTask("PUT", draft.id, { body, note: this.#note.given }), attempt);
    } catch (error) {
      const isInDoubt = IN_DOUBT.includes(error.code);
      if (!isInDoubt && !REFUSED.includes(error.code)) throw error;
      if (isInDoubt) this.#doubtful.push(attempt);
      await this.#findOut(attempt, { isInDoubt });
    }
  }

  #saved(task, { draft, edits, warnings }) {
    const message = [t("editor.saved", { name: nameOf(task) }), ...warnings.map(inWords)].join("\n");
    const isFinished = edits === this.#edits;
    if (isFinished || this.#view.closed) toast(message, warnings.length ? "warn" : "");
    if (this.#view.closed) return;
    if (isFinished) return go(link("task", { id: task.id }), { replace: true });
    this.#adopt(task, draft);
    this.#tell("good", message, t("editor.typedSince"));
  }

  #adopt(task, draft) {
    this.#doubtful = [];
    this.#baseOn(task, draft);
    Object.assign(this.#view, { name: "edit", query: { id: task.id } });
    history.replaceState(history.state, "", this.#view.address);
  }

  /** Look at the stored task, and say what is so. */
  async #findOut(attempt, { isInDoubt }) {
    let task;
    try {
      task = await getTask(attempt.draft.id);
    } catch (error) {
      if (error.code !== "not_found" && !this.#doubtful.length) throw error;
      if (error.code !== "not_found") return this.#tell("warn", t("editor.unknown"), t("editor.unknownText"));
      return this.#notThere(attempt, { isInDoubt });
    }
    const isStored = ({ draft, definition }) =>
      draft.enabled === task.enabled && canonical(definition) === canonical(task.definition);
    // A task that is the same as a new one is still someone else's, unless a reply was lost.
    if (isStored(attempt) && (this.#task || this.#doubtful.length)) return this.#saved(task, attempt);
    if (this.#view.closed) return this.#tell("bad", t("editor.notSaved"));
    const earlier = this.#doubtful.find(isStored);
    if (earlier && !isInDoubt) {
      this.#adopt(task, earlier.draft);
      return this.#trySave();
    }
    if (earlier || task.revision === this.#task?.revision) {
      return this.#tell("bad", t("editor.notSaved"), t("editor.neverArrived"));
    }
    if (!this.#task) return this.#refuse({ faults: [{ field: "id", text: t("editor.idTaken") }] });
    await this.#merge(task);
  }

  #notThere({ draft }, { isInDoubt }) {
    // Such a task removes itself once it has run, so its absence proves nothing.
    if (isInDoubt && draft.transient) return this.#tell("warn", t("editor.unknown"), t("editor.mayHaveRun"));
    if (!this.#task) return this.#tell("bad", t("editor.notSaved"), t("editor.neverArrived"));
    this.#baseOn(null, this.#base);
    this.#tell("bad", t("editor.deleted"), t("editor.deletedText"));
  }

  /** Take their changes into the form. Nothing is saved until the user has seen the result. */
  async #merge(task) {
    const theirDraft = this.#draftOf(task);
    await learnCrons(triggerOf(theirDraft));
    const theirs = task.definition ? taskForm(theirDraft, this.#offered).read(new Reading()) : this.#base;
    const { draft: mine, edits } = await this.#check();
    const [myWords, theirWords] = await Promise.all([wordsOf(mine), wordsOf(theirs), learnCrons(triggerOf(mine))]);
    if (this.#view.closed) return this.#tell("bad", t("editor.notSaved"));
    if (edits !== this.#edits) return this.#merge(task); // The form is about to be replaced, with all that was typed.

    const words = new Map([
      [mine, myWords],
      [theirs, theirWords],
    ]);
    const { taken, clashes } = compare({ base: this.#base, mine, theirs }, words);
    const chosen = clashes.length ? await chooseVersions(clashes, mine, theirs) : [];
    if (!chosen) return this.#tell("bad", t("editor.notSaved"), t("editor.conflict"));
    const parts = [...taken, ...chosen];
    const form = taskForm(merged(mine, theirs, parts), this.#offered);
    form.folded.open = this.#form.folded.open;
    this.#form.element.replaceWith(form.element);
    this.#form = form;
    this.#doubtful = [];
    this.#baseOn(task, theirs);
    this.#tell("warn", t("editor.conflict"), [t("editor.mergedText"), changeList(parts, theirs)]);
  }
}

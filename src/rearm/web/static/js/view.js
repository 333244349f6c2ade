// One visit to a view: its address, and the loop that keeps it fresh.

import { get } from "./api.js";
import { patch } from "./dom.js";
import { capital } from "./format.js";
import { link, notice, skeleton } from "./widgets.js";

const PAUSE = 2000;

export class View {
  #load;
  #render;
  #data;
  #error;
  #timer;
  #turn = 0;

  constructor(root, name, query) {
    Object.assign(this, { root, name, query, closed: false, hasDraft: false });
  }

  get page() {
    return Math.min(Math.max(parseInt(this.query.page) || 1, 1), 1e7);
  }

  /** Show `render(await load())`, now and for as long as the view is open and can be seen. */
  live(load, render) {
    this.#load = load;
    this.#render = render;
    this.redraw();
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    if (this.closed || !this.#load) return;
    const turn = ++this.#turn;
    const began = performance.now();
    const [data, error] = await this.#load().then(
      (loaded) => [loaded, null],
      (failure) => [this.#data, failure],
    );
    if (this.closed || turn !== this.#turn) return;
    this.#data = data;
    this.#error = error;
    // A slow database is asked less often.
    const pause = Math.min(Math.max(PAUSE, 10 * (performance.now() - began)), 15_000);
    this.#timer = setTimeout(() => document.hidden || this.refresh(), error ? PAUSE : pause);
    this.redraw();
  }

  redraw() {
    if (!this.#render) return;
    const [data, error] = [this.#data, this.#error];
    const title = data ? "What you see may be out of date" : "This cannot be loaded";
    const trouble = error && notice("bad", title, `${capital(error.message)}. Trying again…`);
    patch(this.root, trouble, data ? this.#render(data) : error ? null : skeleton());
  }

  /** Change the address's query, without a new entry in the history, and load again after `delay` ms. */
  update(changes, delay = 0) {
    Object.assign(this.query, changes);
    history.replaceState(null, "", link(this.name, this.query));
    this.#turn += 1;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.refresh(), delay);
  }

  /** The page that the address names or, if the list has shrunk past it, the last. */
  async loadPage(path, size, filters) {
    const found = await get(path, { ...filters, limit: size, offset: (this.page - 1) * size });
    if (!found.items.length && this.page > 1 && !this.closed) {
      this.update({ page: Math.max(1, Math.min(this.page - 1, Math.ceil(found.total / size))) });
    }
    return found;
  }

  close() {
    this.closed = true;
    clearTimeout(this.#timer);
  }
}

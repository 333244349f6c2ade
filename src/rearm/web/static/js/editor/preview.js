// The schedule's next times, as one types.

import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { DAYS, capital, now, relative } from "../format.js";
import { clearErrors, showError } from "./fields.js";

/** `id` names the task that is being edited, whose phase an unchanged schedule keeps. */
export function previewPanel(schedule, id) {
  const body = h("div", { "aria-live": "polite" });
  const say = (text) => h("p", { class: "muted" }, text);
  let turn = 0;
  let timer;

  async function update() {
    const mine = turn;
    try {
      const fields = schedule.read();
      const { times, zone } = await call("POST", "preview", { body: { ...fields, id } });
      if (mine !== turn) return;
      clearErrors(schedule.element);
      const overdue = fields.at && Date.parse(times[0]) < now();
      patch(
        body,
        say(times.length ? `In ${zone}` : "This schedule has no run ahead."),
        times.length > 0 && h("ol", null, times.map(item)),
        fields.fixed_delay && h("p", { class: "hint" }, "Each comes later by as long as the runs before it take."),
        overdue && h("p", { class: "hint" }, "That time has passed, so the task runs at once."),
      );
    } catch (error) {
      if (mine !== turn) return;
      if (!error.unfinished) clearErrors(schedule.element);
      const beside = !error.unfinished && showError(schedule.element, error);
      patch(body, say(beside ? "Correct the schedule to see its times." : `${capital(error.message)}.`));
    }
  }

  schedule.element.addEventListener("input", () => {
    turn += 1;
    clearTimeout(timer);
    timer = setTimeout(update, 150);
  });
  update();
  return h("aside", { class: "card padded preview", "aria-label": "Next runs" }, h("h2", null, "Next runs"), body);
}

/** The server's text is already in the schedule's zone, by the rules that will run it. */
function item(time) {
  const day = DAYS[(new Date(time.slice(0, 10)).getUTCDay() + 6) % 7];
  const text = `${day} ${time.slice(0, 10)} ${time.slice(11, 19)}`;
  return h("li", null, h("time", { datetime: time, title: time }, text), h("span", { class: "muted" }, relative(time)));
}

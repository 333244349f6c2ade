// The serving process's health.

import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { capital, count, setServerTime, span, wallTime } from "../format.js";
import { facts, heading, notice, sub } from "../widgets.js";

/** Each reading also sets the dot in the bar, and the clock that relative times go by. */
export async function loadHealth() {
  let health;
  try {
    health = await get("health");
    setServerTime(health.now);
    return health;
  } finally {
    document.getElementById("pulse").className = `pulse ${health?.ok ? "good" : "bad"}`;
  }
}

export function showHealth(view) {
  view.live(loadHealth, ({ ok, problems, pools, tasks, node, zone, now, timer_alive }) => {
    const states = Object.entries(tasks).filter(([, number]) => number);
    const total = states.reduce((sum, [, number]) => sum + number, 0);
    const byState = states.map(([state, number]) => `${count(number)} ${state}`).join(", ");
    const listed = problems.map((problem) => h("p", null, capital(problem)));
    return [
      heading("Health", { lead: "Of the process that serves this page. Other nodes have their own." }),
      ok
        ? notice("good", "Healthy", "The scheduler is running, and no run is overdue.")
        : notice("bad", "Needs attention", listed),
      facts([
        ["Node", node],
        ["Clock", [wallTime(now, zone), sub(zone)]],
        ["Timer", timer_alive ? "Running" : "Stopped"],
        ["In-memory tasks", [count(total), sub(byState)]],
      ]),
      h("h2", null, "Pools"),
      h("section", { class: "pools" }, Object.entries(pools).map(pool)),
    ];
  });
}

function pool([name, { size, busy, queued, lag }]) {
  const meter = { role: "meter", "aria-label": `Busy in ${name}`, "aria-valuenow": busy, "aria-valuemax": size };
  const bar = svg("rect", { width: `${(100 * busy) / size}%`, height: "100%" });
  return h(
    "article",
    { class: "card padded", "data-key": name },
    h("div", { class: "row" }, h("span", { class: "name" }, name), `${count(busy)} of ${count(size)} busy`),
    svg("svg", { class: `gauge ${busy < size ? "busy" : "warn"}`, ...meter }, bar),
    sub(queued ? `${count(queued)} queued, the oldest for ${span(lag * 1000)}` : "Nothing queued"),
  );
}

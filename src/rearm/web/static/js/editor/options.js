// The editor's less usual settings.

import { h } from "../dom.js";
import { Field, elements } from "./fields.js";

const MISFIRES = [
  ["run_once", "Run once, however late"],
  ["skip", "Skip, unless within the grace"],
  ["catch_up", "Catch up on every slot"],
];

const numberOrText = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

export function optionsForm(stored, pools) {
  const retry = stored.retry ?? {};
  const names = [...new Set([...pools, stored.pool ?? "default"])].map((name) => [name, name]);
  const pool = new Field("pool", "Pool", stored.pool ?? "default", { options: names });
  const timeout = new Field("timeout", "Timeout", stored.timeout, { placeholder: "None", hint: "Such as 10m" });
  const misfire = new Field("misfire", "When a run is late", stored.misfire ?? "run_once", { options: MISFIRES });
  const grace = new Field("misfire_grace", "Grace", stored.misfire_grace, { placeholder: "1m" });
  const attempts = new Field("retry", "Attempts", retry.attempts, {
    inputmode: "numeric",
    placeholder: "1",
    hint: "In all: more than one retries a failed run",
  });
  const on = new Field("retry.on", "Retry on", retry.on?.join(", "), { placeholder: "Exception", hint: "Class names" });
  const delay = new Field("retry.delay", "First retry after", retry.delay, { placeholder: "1s" });
  const backoff = new Field("retry.backoff", "Backoff factor", retry.backoff, { placeholder: "2" });
  const longest = new Field("retry.max_delay", "Longest wait", retry.max_delay, { placeholder: "5m" });
  const recover = new Field("recover", "Run again if its node is lost", stored.recover ?? false, {
    type: "checkbox",
    wide: true,
    hint: "Only for work that is safe to repeat",
  });
  const retrying = [on, delay, backoff, longest];
  const all = [pool, timeout, misfire, grace, attempts, ...retrying, recover];
  const element = h("div", { class: "fields" }, elements(...all));

  function arrange() {
    for (const field of retrying) field.element.hidden = !attempts.given;
  }

  const read = () => ({
    pool: pool.value,
    timeout: timeout.given,
    misfire: misfire.value,
    misfire_grace: grace.given,
    recover: recover.value,
    retry: attempts.given && {
      attempts: numberOrText(attempts.given),
      delay: delay.given,
      backoff: numberOrText(backoff.given),
      max_delay: longest.given,
      on: on.given?.split(/[\s,]+/).filter(Boolean),
    },
  });

  attempts.element.addEventListener("input", arrange);
  arrange();
  return { element, read };
}

/** The API blames `retry` as a whole, but its message starts with the setting. */
export function narrowed(error) {
  const found = error.field === "retry" && /^(?:Retry's )?(on|delay|backoff|max_delay) /.exec(error.message);
  return found ? Object.assign(error, { field: `retry.${found[1]}` }) : error;
}

// A field for each of a handler's parameters, and one for whatever else is stored.

import { parseExactly } from "../api.js";
import { h } from "../dom.js";
import { Field, elements, mistake } from "./fields.js";

const json = JSON.stringify;
const EXPECTED = {
  string: "text",
  integer: "a whole number",
  number: "a number",
  array: "a JSON list",
  object: "a JSON object",
  any: "JSON, or plain text",
};

function parsed(text) {
  try {
    return parseExactly(text);
  } catch {
    return undefined;
  }
}

/** As people type one, to as JSON has it: full-width digits, `+5`, `007`, `.5`. */
const tidyNumber = (text) =>
  text
    .normalize("NFKC")
    .replace(/^\+/, "")
    .replace(/^(-?)0*(?=[\d.])/, "$1")
    .replace(/^(-?)\./, (_, sign) => `${sign}0.`);

/** `handler` is undefined for one that this process lacks. */
export function parametersForm(handler, stored) {
  const values = new Map(Object.entries(stored));
  const fields = (handler?.parameters ?? []).map((parameter) => parameterField(parameter, values.get(parameter.name)));
  for (const { key } of fields) values.delete(key);
  const shown = values.size ? json(Object.fromEntries(values), null, 2) : "";
  const others = new Field("params", "Other parameters", shown, {
    tag: "textarea",
    class: "mono",
    rows: 3,
    wide: true,
    hint: "A JSON object",
  });
  others.element.hidden = !values.size && !handler?.takes_others;

  function read() {
    const rest = others.given ? parsed(others.given) : {};
    if (!json(rest)?.startsWith("{")) throw mistake("params", 'this is not a JSON object, such as {"region": "eu"}');
    const entries = fields.map((field) => [field.key, field.read()]).filter(([, value]) => value !== undefined);
    const twice = entries.find(([key]) => Object.hasOwn(rest, key));
    if (twice) throw mistake("params", `“${twice[0]}” has a field of its own above`);
    return Object.fromEntries([...entries, ...Object.entries(rest)]);
  }

  return { element: h("div", { class: "group" }, elements(...fields, others)), read };
}

function parameterField({ name, type, annotation, required, choices, default: fallback }, value) {
  const options = choices ?? (type === "boolean" ? [true, false] : null);
  const takesText = type === "string" && !options;
  const plain = (each) => (typeof each === "string" ? each : json(each));
  const needsQuotes = (each) => typeof each === "string" && parsed(each) !== undefined;
  const hint = `${required ? "Required" : "Optional"}${options ? "" : `: ${EXPECTED[type]}`}`;
  const settings = { hint, title: annotation };
  let shown = value === undefined ? "" : json(value);
  if (options) {
    const all = new Map([...options, ...(value === undefined ? [] : [value])].map((each) => [json(each), plain(each)]));
    const none = required ? "Choose…" : fallback === null ? "Default" : `Default (${plain(fallback)})`;
    settings.options = [["", none], ...all];
  } else {
    if (takesText && value === null) shown = "";
    else if (typeof value === "string" && (takesText || (type === "any" && !needsQuotes(value)))) shown = value;
    settings.placeholder = fallback !== null && plain(fallback);
    if (type === "array" || type === "object") Object.assign(settings, { tag: "textarea", class: "mono", rows: 2 });
    else if (shown.includes("\n")) Object.assign(settings, { tag: "textarea", rows: 3 });
  }
  const field = new Field(`params.${name}`, name, shown, settings);

  function read() {
    if (!field.changed && value !== undefined) return value;
    const text = required ? field.required("this parameter is required") : field.given;
    if (text === undefined) return undefined;
    const isNumber = !options && (type === "integer" || type === "number");
    const found = takesText ? undefined : parsed(isNumber ? tidyNumber(text) : text);
    // Text that is not JSON goes as text, and the server says so if the handler wants something else.
    return found === undefined ? field.value : found;
  }

  return { key: name, element: field.element, read };
}

// Calls to the API. Addresses are relative, so the console works under any prefix.

import { signIn, token } from "./session.js";

export class ApiError extends Error {
  constructor(status, { code, detail, field }) {
    super(detail);
    Object.assign(this, { status, code, field });
  }
}

export function queryString(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A 401 waits for the user to sign in and then tries again, so that no view has to know and no draft is lost. */
export async function call(method, path, { query = {}, body, parse = JSON.parse } = {}) {
  for (;;) {
    const sent = token();
    const headers = { "Content-Type": "application/json", ...(sent && { Authorization: `Bearer ${sent}` }) };
    let response, text;
    try {
      response = await fetch(`api/${path}${queryString(query)}`, {
        method,
        headers,
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(60_000),
      });
      text = await response.text();
    } catch {
      throw new ApiError(0, { detail: "the server cannot be reached" });
    }
    if (response.status === 401) {
      if (sent === token()) await signIn(response.headers.get("WWW-Authenticate") === "Bearer");
      continue;
    }
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    if (response.status === 204) return null;
    if (response.ok && isJson) return parse(text);
    const detail = `the server gave an unexpected answer (status ${response.status})`;
    throw new ApiError(response.status, { detail, ...(isJson && JSON.parse(text)) });
  }
}

export const get = (path, query) => call("GET", path, { query });

/** The id goes in the query, as a browser rewrites a path that has `.` or `..` in it, however that is escaped. */
export const callTask = (method, id, { action, ...options } = {}) =>
  call(method, action ? `tasks/-/${action}` : "tasks/-", { ...options, query: { id } });

/** Parse JSON so that writing it again changes no number: a 64-bit id stays whole, and 1.0 stays a float. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

/** A task whose `params` can be shown and sent back unchanged. */
export async function getTask(id) {
  const text = await callTask("GET", id, { parse: String });
  const task = JSON.parse(text);
  if (task.definition) task.definition.params = parseExactly(text).definition.params;
  return task;
}

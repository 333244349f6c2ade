// The token, which lasts as long as the tab, and the page that asks for it.

import { h } from "./dom.js";

const KEY = `rearm token ${location.pathname}`;
const gate = document.getElementById("gate");
const signOut = document.getElementById("sign-out");
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

signOut.hidden = !token();
signOut.onclick = () => {
  sessionStorage.removeItem(KEY);
  location.reload();
};

/** Resolves once the server accepts us. Calls that are refused together share one prompt. */
export function signIn(takesToken) {
  sessionStorage.removeItem(KEY);
  asking ??= ask(takesToken).finally(() => (asking = null));
  return asking;
}

async function refusal(given) {
  const wrong = given ? "That token is not right." : "You are still not signed in, or not allowed here.";
  if (/[^ -~]/.test(given)) return wrong;
  const headers = given ? { Authorization: `Bearer ${given}` } : {};
  const response = await fetch("api/handlers", { headers }).catch(() => null);
  if (response?.ok) return null;
  return response?.status === 401 ? wrong : "The server cannot be reached.";
}

function ask(takesToken) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const error = h("p", { class: "error", role: "alert" });
  const button = h("button", { class: "primary" }, takesToken ? "Sign in" : "Try again");
  const advice = takesToken
    ? "Enter the access token that this scheduler was started with."
    : "Sign in to the application that hosts this console, then try again.";
  const form = h(
    "form",
    { class: "card stack sign-in" },
    h("img", { src: "static/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", null, "Sign in to rearm"),
    h("p", { class: "muted" }, advice),
    takesToken ? h("div", { class: "field" }, h("label", { for: "token" }, "Token"), input, error) : error,
    button,
  );
  gate.replaceChildren(form);
  gate.hidden = false;
  (takesToken ? input : button).focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const given = input.value.trim();
      error.textContent = await refusal(given);
      if (error.textContent) return input.select();
      if (given) sessionStorage.setItem(KEY, given);
      signOut.hidden = !given;
      gate.hidden = true;
      gate.replaceChildren();
      document.getElementById("view").focus({ preventScroll: true });
      resolve();
    };
  });
}

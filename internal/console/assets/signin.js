import { setToken } from "./api.js";
import { h } from "./ui/dom.js";

/**
 * Asks for a token.
 * @param {string} refusal why the last one was refused, if there was one
 * @param {() => void} done
 */
export function signInPage(refusal, done) {
  // A header cannot carry anything but printable ASCII.
  const input = h("input", { id: "token", type: "password", required: "", autocomplete: "off", pattern: "[ -~]+" });
  const form = h("form", { class: "panel sign-in" },
    h("h1", {}, "This cluster needs a token"),
    h("p", { class: "quiet" }, "It is kept for this tab only. To make one that sees everything:"),
    h("code", {}, "braid token create NAME --admin '*'"),
    h("label", { for: "token" }, "Token"),
    input,
    refusal && h("p", { class: "notice", role: "alert" }, refusal),
    h("button", { class: "primary" }, "Sign in"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    done();
  });
  queueMicrotask(() => input.focus());
  return form;
}

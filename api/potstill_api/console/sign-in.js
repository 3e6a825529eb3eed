import { signIn } from "./api.js";
import { element, field, fill, guarded } from "./dom.js";

export function signInForm(root) {
  const key = element("input", { type: "password", required: true, autocomplete: "off" });
  const button = element("button", { className: "primary" }, "Sign in");
  const hint = [
    element("code", {}, "potstill serve"),
    " logs the file that holds its key. The key stays in this tab until you close it.",
  ];
  const onsubmit = guarded(button, () => signIn(key.value.trim()));
  const form = element("form", { className: "card narrow", onsubmit });
  fill(form, element("h1", {}, "Sign in"), field("API key", key, hint), button);
  fill(root, form);
  key.focus();
}

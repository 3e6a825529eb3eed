// Shows the view that the address names.

import { signedIn, signOut } from "./api.js";
import { compare } from "./compare.js";
import { element, showError } from "./dom.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { newJob } from "./new-job.js";
import { signInForm } from "./sign-in.js";

const VIEWS = [
  [/^#\/new$/, newJob],
  [/^#\/jobs\/([\w-]+)$/, job],
  [/^#\/compare\/([\w,-]+)$/, compare],
  [/^#\/after\/([\w-]+)$/, jobs],
  [/^/, jobs],
];
let leaving = new AbortController();

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  // A new root each time, so that a late answer to the last view cannot draw over this one.
  const root = element("main");
  document.querySelector("main").replaceWith(root);
  document.querySelector("nav").hidden = !signedIn();
  showError(null);
  const [pattern, view] = VIEWS.find(([pattern]) => pattern.test(location.hash));
  try {
    await (signedIn() ? view : signInForm)(root, signal, pattern.exec(location.hash)[1]);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

addEventListener("hashchange", show);
addEventListener("keychange", show);
// A file dropped beside its box would otherwise replace the console.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
document.querySelector("#sign-out").onclick = signOut;
show();

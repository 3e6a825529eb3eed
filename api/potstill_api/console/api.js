// Talking to the service. Paths are relative, so the console also works under a proxy's prefix.

import { showError } from "./dom.js";

const STORED_KEY = "potstill-key";
const filenames = new Map();

class ApiError extends Error {
  constructor(status, body) {
    let message = status ? `The service answered ${status}.` : "The service does not answer.";
    try {
      message = JSON.parse(body).detail ?? message;
    } catch {
      // Not a problem document: a proxy's page, or no answer at all.
    }
    super(message);
    this.passing = status === 0 || status >= 500;
  }
}

export const signedIn = () => sessionStorage.getItem(STORED_KEY) !== null;
const authorization = (key = sessionStorage.getItem(STORED_KEY)) => `Bearer ${key}`;

export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has only ASCII characters, and no spaces.");
  await request("jobs?limit=1", { headers: { Authorization: authorization(key) } });
  sessionStorage.setItem(STORED_KEY, key);
  dispatchEvent(new Event("keychange"));
}

export function signOut() {
  sessionStorage.removeItem(STORED_KEY);
  filenames.clear();
  dispatchEvent(new Event("keychange"));
}

function refusal(status, body) {
  const error = new ApiError(status, body);
  if (status === 401 && signedIn()) {
    signOut();
    showError(error);
  }
  return error;
}

export async function request(path, options = {}) {
  const headers = { Authorization: authorization(), ...options.headers };
  // Nothing that a key opened may stay in the browser's cache after signing out.
  const response = await fetch(`v1/${path}`, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError(0);
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export const get = async (path) => (await request(path)).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Every item of a list, or every one that follows the item `after`. */
export async function all(path, after) {
  const page = await get(`${path}?limit=1000${after === undefined ? "" : `&after=${after}`}`);
  if (!page.has_more) return page.data;
  return page.data.concat(await all(path, page.data.at(-1).id));
}

/** By XMLHttpRequest, since `fetch` does not report an upload's progress. */
export function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", `v1/files?filename=${encodeURIComponent(file.name)}`);
    sending.setRequestHeader("Authorization", authorization());
    sending.setRequestHeader("Content-Type", "application/octet-stream");
    sending.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    sending.onloadend = () => {
      if (sending.status === 201) resolve(JSON.parse(sending.responseText));
      else reject(refusal(sending.status, sending.responseText));
    };
    sending.send(file);
  });
}

/** What to call a teacher or data set of a spec. A file that was deleted goes by its id. */
export function nameOf(part) {
  if (!part) return "Peers";
  const { file, hub, job, ensemble } = part;
  if (ensemble) return `${ensemble.length} teachers`;
  if (!file) return hub ?? job;
  if (!filenames.has(file)) {
    const found = get(`files/${encodeURIComponent(file)}`);
    filenames.set(file, found.then(({ filename }) => filename, () => file));
  }
  return filenames.get(file);
}

/** Calls `step` until it returns true or `signal` aborts, and carries on through outages. */
export async function poll(signal, milliseconds, step) {
  let failing = false;
  while (!signal.aborted) {
    try {
      const done = await step();
      if (failing) showError(null);
      failing = false;
      if (done) return;
    } catch (error) {
      if (!error.passing) throw error;
      if (!signal.aborted) showError(error);
      failing = true;
    }
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

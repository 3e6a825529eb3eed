// The list of jobs, newest first.

import { get, poll } from "./api.js";
import { actionButton, card, element, fill, heading, table } from "./dom.js";
import { badge, count, ended, fidelity, link, moment, tags, title } from "./wording.js";

const HEADINGS = ["", "Job", "Status", "Fidelity", "Parameters", "Created"];

export async function jobs(root, signal, after) {
  const picked = new Set();
  const compare = actionButton("Compare", () => (location.hash = `#/compare/${[...picked]}`));
  Object.assign(compare, { disabled: true, title: "Tick two or more jobs" });
  const list = element("div");
  const start = element("a", { href: "#/new", className: "button primary" }, "New job");
  fill(root, heading("Jobs", compare, start), list);

  async function row(job) {
    const tick = element("input", { type: "checkbox", checked: picked.has(job.id) });
    tick.ariaLabel = `Compare ${job.id}`;
    tick.onchange = () => {
      picked[tick.checked ? "add" : "delete"](job.id);
      compare.disabled = picked.size < 2;
    };
    return [
      tick,
      [link(job, await title(job)), element("div", { className: "tags" }, tags(job))],
      [badge(job), !ended(job) && element("progress", { value: job.progress })],
      job.report && fidelity(job.report.fidelity),
      job.report && count(job.report.student.parameters),
      moment(job.created_at),
    ];
  }

  let shown;
  await poll(signal, 2000, async () => {
    const page = await get(`jobs?limit=25${after ? `&after=${after}` : ""}`);
    // Drawing it again would take the focus and the selection away.
    const state = page.data.map((job) => [job.id, job.status, job.progress]).join();
    if (state === shown) return;
    shown = state;
    const rows = await Promise.all(page.data.map(row));
    const empty = "No jobs yet. Start one with a teacher and some unlabelled rows.";
    fill(list,
      card(null, rows.length ? table("jobs", HEADINGS, rows) : element("p", { className: "empty" }, empty)),
      page.has_more && element("a", { href: `#/after/${page.data.at(-1).id}` }, "Older jobs"));
  });
}

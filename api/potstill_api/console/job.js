// One job: its stages and curves as it runs, then its artifacts and report.

import { all, get, poll, post, request } from "./api.js";
import { trialCurves } from "./curves.js";
import { actionButton, card, element, fill, heading } from "./dom.js";
import { badge, duration, ended, moment, size, tags, title } from "./wording.js";

const STAGES = ["read", "label", "train", "evaluate", "export"];

export async function job(root, signal, id) {
  const path = `jobs/${id}`;
  const [top, status, state, results] = ["div", "span", "section", "div"].map((tag) => element(tag));
  const cancel = actionButton("Cancel", () => post(`${path}/cancel`), "danger");
  const curves = trialCurves(signal);
  const spec = element("pre");
  state.className = "card";
  let lastPoint;

  await poll(signal, 500, async () => {
    // In this order: once the job has ended, the metrics are sure to be complete.
    const job = await get(path);
    const points = await all(`${path}/metrics`, lastPoint);
    if (!root.contains(top)) {
      const about = [element("code", {}, job.id), element("span", {}, moment(job.created_at))];
      fill(top, heading(await title(job), status, cancel),
        element("p", { className: "tags soft" }, about, tags(job)));
      fill(spec, JSON.stringify(job.spec, (_, value) => value ?? undefined, 2));
      const details = element("details", { className: "card" }, element("summary", {}, "Spec"), spec);
      fill(root, top, state, results, details);
    }
    cancel.hidden = ended(job);
    fill(status, badge(job));
    if (!state.contains(curves.node)) fill(state, element("div"), curves.node);
    fill(state.firstChild, stages(job), remark(job));
    lastPoint = points.at(-1)?.id ?? lastPoint;
    curves.add(points, job.report?.goal?.trials.find(({ outcome }) => outcome === "chosen")?.number);
    if (job.status === "succeeded") fill(results, await outcome(path, signal));
    return ended(job);
  });
}

function stages(job) {
  const reached = job.status === "succeeded" ? STAGES.length : STAGES.indexOf(job.stage);
  return element("ol", { className: "stages" }, STAGES.map((stage, at) => {
    const className = at < reached ? "done" : at === reached ? job.status : "";
    const seconds = job.report?.seconds[stage];
    return element("li", { className }, stage, seconds != null && element("small", {}, duration(seconds)));
  }));
}

function remark({ error, status, progress, eta_seconds, waiting_reason, attempt }) {
  if (error) {
    const code = element("code", {}, [error.code, error.param].filter(Boolean).join(" · "));
    return element("p", { className: "failure" }, code, error.message);
  }
  const parts = {
    queued: [waiting_reason ?? "Waiting for a worker."],
    running: [
      `${Math.floor(100 * progress)}% done`,
      eta_seconds && `about ${duration(eta_seconds)} left`,
      attempt > 1 && `attempt ${attempt}`,
    ],
    cancelled: ["This job was cancelled."],
  }[status];
  return parts && element("p", { className: "soft" }, parts.filter(Boolean).join(" · "));
}

async function outcome(path, signal) {
  const artifacts = await all(`${path}/artifacts`);
  const content = (name) => request(`${path}/artifacts/${encodeURIComponent(name)}`);
  const isBundle = ({ name }) => name === "student.zip";
  const buttons = artifacts.sort((a, b) => isBundle(b) - isBundle(a)).map((artifact) =>
    actionButton(
      [artifact.name, " ", element("small", {}, size(artifact.bytes))],
      async () => save(artifact.name, await (await content(artifact.name)).blob()),
      isBundle(artifact) ? "primary" : ""));
  const hasReport = artifacts.some(({ name }) => name === "report.html");
  return [
    element("div", { className: "artifacts", role: "group", ariaLabel: "Artifacts" }, buttons),
    hasReport && reportFrame(await (await content("report.html")).text(), signal),
  ];
}

function save(name, blob) {
  // As plain bytes: opened as a page, a blob would have this origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * `srcdoc` would inherit the console's policy, which forbids the report's inline styles, so the
 * report goes into an empty page with a policy of its own. Never add `allow-scripts` here.
 */
function reportFrame(html, signal) {
  const frame = element("iframe", { title: "Report", sandbox: "allow-same-origin" });
  frame.src = "console/frame.html";
  frame.addEventListener("load", () => {
    const page = frame.contentDocument;
    page.documentElement.innerHTML = html;
    const sizes = new ResizeObserver(() => (frame.style.height = `${page.body.scrollHeight + 1}px`));
    sizes.observe(page.body);
    signal.addEventListener("abort", () => sizes.disconnect());
  }, { once: true });
  return frame;
}

// Jobs side by side.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { card, element, fill, heading, table } from "./dom.js";
import {
  badge, brief, count, duration, fidelity, link, milliseconds, pairs, percent, size, tags, title,
} from "./wording.js";

const lines = (values) => pairs(values).map((text) => element("div", {}, text));
const total = (seconds) => Object.values(seconds).reduce((sum, part) => sum + part, 0);
const FIGURES = [
  ["Fidelity", (report) => report.fidelity, fidelity],
  ["95% interval", (report) => report.fidelity.agreement_interval, (ends) => ends.map(percent).join(" to ")],
  ["Evaluated rows", (report) => report.rows.evaluated, count],
  ["Accuracy", (report) => report.student.accuracy, percent],
  ["R² against the labels", (report) => report.student.r2, brief],
  ["Goal", (report) => report.goal?.met, (met) => (met ? "met" : "not met")],
  ["Parameters", (report) => report.student.parameters, count],
  ["File", (report) => report.student.bytes, size],
  ["Latency", (report) => report.student.latency_ms, milliseconds],
  ["Time taken", (report) => total(report.seconds), duration],
  ["Student", (report) => report.settings.student, lines],
  ["Method", (report) => report.settings.method, lines],
  ["Warnings", (report) => report.warnings, (found) => found.map(({ code }) => code).join(", ") || "none"],
];

export async function compare(root, signal, ids) {
  const jobs = await Promise.all(ids.split(",").map((id) => get(`jobs/${id}`)));
  const titles = await Promise.all(jobs.map(title));
  const names = jobs.map((_, at) => `Job ${at + 1}`);
  const rows = [
    ["Inputs", ...titles],
    ["Status", ...jobs.map((job) => element("div", { className: "tags" }, badge(job), tags(job)))],
  ];
  for (const [name, read, show] of FIGURES) {
    const values = jobs.map(({ report }) => report && read(report));
    if (values.every((value) => value == null)) continue;
    rows.push([name, ...values.map((value) => (value == null ? "–" : show(value)))]);
  }
  const curves = jobs.map(({ report }, at) => ({
    name: names[at],
    points: new Map(report?.evidence.curve.map(({ epoch, values }) => [epoch, values.validation_fidelity])),
  })).filter(({ points }) => points.size);

  const together = chart("Fidelity on validation rows", signal);
  const headings = ["", ...jobs.map((job, at) => link(job, names[at]))];
  fill(root, heading("Compare"), card(null, table("compared", headings, rows)),
    curves.length > 0 && card(null, together.node));
  if (curves.length) together.draw(curves);
}

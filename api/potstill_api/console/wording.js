// How the console writes jobs and figures.

import { nameOf } from "./api.js";
import { element } from "./dom.js";

export const count = (value) => Math.round(value).toLocaleString("en");
export const percent = (value) => `${(100 * value).toFixed(1)}%`;
export const brief = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const milliseconds = (value) => `${brief(value)} ms`;
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  return `${brief(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${count(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function fidelity({ agreement, r2, cosine }) {
  if (agreement != null) return `${percent(agreement)} agreement`;
  return r2 != null ? `R² ${r2.toFixed(3)}` : `cosine ${cosine.toFixed(3)}`;
}

export const pairs = (values) =>
  Object.entries(values).map(([name, value]) =>
    `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);

export const ended = (job) => !["queued", "running"].includes(job.status);
export const badge = ({ status }) => element("span", { className: `badge ${status}` }, status);
export const tags = ({ spec }) =>
  pairs(spec.metadata ?? {}).map((text) => element("span", { className: "tag" }, text));

export async function title({ spec }) {
  return (await Promise.all([spec.teacher, spec.transfer_set].map(nameOf))).join(" on ");
}

export const link = (job, text) => element("a", { href: `#/jobs/${job.id}` }, text);

// A line chart over epochs, drawn by uPlot, that follows its box's width and the colour scheme.

import { element } from "./dom.js";
import { brief } from "./wording.js";

const HEIGHT = 190;
const COLOURS = ["--accent", "--blue", "--good", "--violet", "--bad", "--soft"];
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/** `draw` takes lines as `{name, points}`, where `points` maps an epoch to a value. */
export function chart(title, signal, { log = false } = {}) {
  const box = element("div");
  const node = element("figure", {}, element("figcaption", {}, title), box);
  const area = () => ({ width: box.clientWidth, height: HEIGHT });
  let plot, layout;

  const sizes = new ResizeObserver(() => box.clientWidth && plot?.setSize(area()));
  sizes.observe(box);
  matchMedia("(prefers-color-scheme: dark)")
    .addEventListener("change", () => plot?.redraw(), { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot?.destroy();
  });

  function draw(lines) {
    if (signal.aborted) return;
    const epochs = [...new Set(lines.flatMap(({ points }) => [...points.keys()]))];
    epochs.sort((a, b) => a - b);
    const values = lines.map(({ points }) => epochs.map((epoch) => points.get(epoch) ?? null));
    const logarithmic = log && values.flat().every((value) => value === null || value > 0);
    const next = JSON.stringify([logarithmic, lines.map(({ name }) => name)]);
    if (next === layout) return plot.setData([epochs, ...values]);
    layout = next;
    plot?.destroy();
    plot = new uPlot({ ...area(), ...options(lines, logarithmic) }, [epochs, ...values], box);
  }
  return { node, draw };
}

function options(lines, logarithmic) {
  const value = (_, figure) => (figure == null ? "" : brief(figure));
  const axis = {
    stroke: colour("--soft"),
    font: "11px system-ui, sans-serif",
    grid: { stroke: colour("--line"), width: 1 },
    ticks: { show: false },
    values: (plot, ticks) => ticks.map((tick) => value(plot, tick)),
  };
  const side = { ...axis, size: 48 };
  if (logarithmic) side.grid = { ...axis.grid, filter: (_, ticks) => ticks.map(ifPowerOfTen) };
  return {
    scales: { x: { time: false }, y: { distr: logarithmic ? 3 : 1 } },
    axes: [{ ...axis, size: 26 }, side],
    series: [
      { label: "Epoch", value },
      ...lines.map(({ name }, at) => ({
        label: name,
        value,
        stroke: colour(COLOURS[at % COLOURS.length]),
        width: 2,
        spanGaps: true,
      })),
    ],
  };
}

const ifPowerOfTen = (tick) => (tick.toExponential(0).startsWith("1") ? tick : null);

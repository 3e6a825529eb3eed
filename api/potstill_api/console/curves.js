// A job's curves, one trial at a time.

import { chart } from "./chart.js";
import { element, field } from "./dom.js";

export function trialCurves(signal) {
  const trials = new Map();
  const fidelity = chart("Fidelity", signal);
  const loss = chart("Loss", signal, { log: true });
  const choice = element("select");
  const chooser = field("Trial", choice);
  chooser.classList.add("trial");
  const charts = element("div", { className: "grid charts" }, fidelity.node, loss.node);
  const node = element("div", { className: "curves", hidden: true }, chooser, charts);
  let pinned = false;

  function draw() {
    const curves = trials.get(Number(choice.value));
    const line = (name, metric) => ({ name, points: curves.get(metric) ?? new Map() });
    fidelity.draw([line("Validation", "validation_fidelity")]);
    loss.draw([line("Validation", "validation_loss"), line("Training", "train_loss")]);
  }
  choice.onchange = () => {
    pinned = true;
    draw();
  };

  /** Follows the newest trial, and then the `chosen` one, unless the user has picked another. */
  function add(points, chosen) {
    for (const { trial, name, epoch, value } of points) {
      if (!trials.has(trial)) {
        trials.set(trial, new Map());
        choice.append(element("option", { value: trial }, String(trial)));
      }
      const curves = trials.get(trial);
      curves.set(name, (curves.get(name) ?? new Map()).set(epoch, value));
    }
    const isChosen = trials.has(chosen);
    if (!points.length && !isChosen) return;
    if (isChosen) choice.querySelector(`[value="${chosen}"]`).text = `${chosen} (chosen)`;
    if (!pinned) choice.value = isChosen ? chosen : points.at(-1).trial;
    node.hidden = false;
    chooser.hidden = trials.size < 2;
    draw();
  }
  return { node, add };
}

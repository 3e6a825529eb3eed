// The form that uploads files and submits a spec.

import { post, upload } from "./api.js";
import { card, element, field, fill, guarded, heading } from "./dom.js";
import { size } from "./wording.js";

const GOALS = {
  min_fidelity: "Least fidelity",
  max_parameters: "Most parameters",
  max_bytes: "Most bytes",
  max_latency_ms: "Most latency, ms",
};
const EXAMPLE = '{"student": {"hidden": [16]}, "metadata": {"team": "search"}}';

const isObject = (value) => value?.constructor === Object;

function merged(base, extra) {
  if (!isObject(base) || !isObject(extra)) return extra;
  const changed = Object.entries(extra).map(([name, value]) => [name, merged(base[name], value)]);
  return { ...base, ...Object.fromEntries(changed) };
}

function parseFields(text) {
  let fields;
  try {
    fields = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The other spec fields are not JSON: ${error.message}`);
  }
  if (!isObject(fields)) throw new Error("The other spec fields must be a JSON object.");
  return fields;
}

function dropBox(title, hint) {
  const input = element("input", { type: "file", ariaLabel: title });
  const chosen = element("small");
  const progress = element("progress", { hidden: true });
  const remove = element("button", { type: "button", className: "plain" }, "Remove");
  const box = element("div", { className: "drop" });
  fill(box, element("b", {}, title), chosen, progress, input, remove);
  let file, uploaded;

  function choose(next) {
    [file, uploaded] = [next, null];
    chosen.textContent = file ? `${file.name} · ${size(file.size)}` : hint;
    remove.hidden = !file;
    box.classList.toggle("full", Boolean(file));
    box.classList.remove("over");
  }
  input.onchange = () => {
    choose(input.files[0] ?? file);
    input.value = ""; // Or choosing the same file again would go unnoticed.
  };
  remove.onclick = () => choose(null);
  box.ondragover = () => box.classList.add("over");
  box.ondragleave = () => box.classList.remove("over");
  box.ondrop = (event) => choose(event.dataTransfer.files[0] ?? file);
  choose(null);

  /** The file's part of the spec. It is uploaded once, however often the spec is refused. */
  async function part() {
    if (!file) return undefined;
    progress.hidden = false;
    try {
      uploaded ??= await upload(file, (share) => (progress.value = share));
    } finally {
      progress.hidden = true;
    }
    return { file: uploaded.id };
  }
  return { box, part, filled: () => Boolean(file) };
}

export function newJob(root, signal) {
  const teacher = dropBox("Teacher", "Drop or choose ONNX, weights or a zipped model folder");
  const transfer = dropBox("Transfer set", "Drop or choose arrays, a table, text or zipped images");
  const evalSet = dropBox("Eval set", "Optional. Without one, part of the transfer set is held out");
  const hub = element("input", { placeholder: "owner/model", spellcheck: false });
  const label = element("input", { placeholder: "Optional", spellcheck: false });
  const efforts = ["quick", "standard", "thorough"];
  const effort = element("select", {}, efforts.map((name) => element("option", {}, name)));
  effort.value = "standard";
  const goals = Object.keys(GOALS).map((name) =>
    element("input", { name, type: "number", step: "any", min: 0 }));
  goals[0].max = 1;
  const other = element("textarea", { rows: 3, placeholder: EXAMPLE, spellcheck: false });
  const button = element("button", { className: "primary" }, "Distil");

  async function submit() {
    const extra = parseFields(other.value);
    const [hubName, labelName] = [hub.value.trim(), label.value.trim()];
    if (hubName && teacher.filled()) throw new Error("Give a teacher file or a hub name, not both.");
    if (!(hubName || teacher.filled() || extra.teacher)) throw new Error("Choose a teacher.");
    if (!(transfer.filled() || extra.transfer_set)) throw new Error("Choose a transfer set.");
    if (labelName && !(evalSet.filled() || extra.eval_set)) {
      throw new Error("Choose the eval set that holds those labels.");
    }
    const wanted = goals.filter((input) => input.value).map((input) => [input.name, +input.value]);
    const spec = {
      teacher: hubName ? { hub: hubName } : await teacher.part(),
      transfer_set: await transfer.part(),
      eval_set: labelName ? { ...(await evalSet.part()), label: labelName } : await evalSet.part(),
      training: { effort: effort.value },
      goal: wanted.length ? Object.fromEntries(wanted) : undefined,
    };
    const job = await post("jobs", merged(spec, extra));
    if (!signal.aborted) location.hash = `#/jobs/${job.id}`;
  }

  const grid = (...cells) => element("div", { className: "grid" }, cells);
  const column = (...parts) => element("div", {}, parts);
  const form = element("form", { onsubmit: guarded(button, submit) },
    card("Teacher and data", grid(
      column(teacher.box, field("Or a hub name", hub)),
      column(transfer.box),
      column(evalSet.box, field("Its label column or array", label)))),
    card("Goal",
      element("p", { className: "soft" },
        "Optional. Fidelity is agreement, R² or cosine, such as 0.98: you get the smallest student ",
        "that reaches it. With limits alone, you get the most faithful student within them."),
      grid(goals.map((input) => field(GOALS[input.name], input)))),
    card("Training", field("Effort", effort),
      field("Other spec fields", other, "JSON, merged over the choices above.")),
    button);
  fill(root, heading("New job"), form);
}

"""Language models: GPT-2 into DistilGPT2 beside TRL, and SmolLM2 360M into 135M on prompts."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks import contest, harness
from potstill.readers.data_file import DataFile
from potstill_engine import split
from potstill_engine.language import reading, rows
from potstill_engine.rows import fingerprints

_WINDOW, _EPOCHS, _TEST_TOKENS = 256, 3, 20_000


def main() -> None:
    arguments = contest.parser(__doc__, ["gkd", "sequence", "reverse_kl"])
    arguments.add_argument("--characters", type=int, default=80_000, help="Of WikiText-2 valid.")
    options = arguments.parse_args()
    for part in options.parts:
        with contest.scratch() as folder:
            if part == "gkd":
                _against_gkd(options.data / "wikitext2", options.characters, Path(folder))
            else:
                _on_prompts(options.data / "self_instruct" / "seed_tasks.jsonl", part)


def _against_gkd(data: Path, characters: int, folder: Path) -> None:
    teacher, student = map(contest.downloaded, ("openai-community/gpt2", "distilbert/distilgpt2"))
    valid = (data / "valid.txt").read_text("utf-8")
    train, aside = folder / "train.txt", folder / "aside.txt"
    train.write_text(valid[:characters], "utf-8")
    aside.write_text(valid[-5000:], "utf-8")  # So that none of the slice is held out.
    spec = {"training": {"epochs": _EPOCHS, "max_tokens": _WINDOW}}
    with harness.service() as service, harness.peak_memory(service.pid, "VmHWM") as peak:
        result = harness.distill(
            service.client,
            teacher,
            train,
            student=student,
            eval_data=aside,
            spec=spec,
            output=folder / "ours",
        )
    report, tokenizer = result.report, transformers.AutoTokenizer.from_pretrained(teacher)
    print(report.seconds, report.settings, f"{result.seconds:.0f} s in all", flush=True)

    windows = _training_rows(train, tokenizer)
    assert len(windows) == report.rows.trained
    (work := folder / "work.json").write_text(
        json.dumps(report.settings["training"] | {"rows": windows})
    )
    script = Path(__file__).parent / "peers" / "gkd.py"
    output = harness.run_peer(["trl"], script, teacher, student, work, folder / "theirs")
    peer = json.loads(output.splitlines()[-1])

    test = tokenizer((data / "test.txt").read_text("utf-8")[: 6 * _TEST_TOKENS]).input_ids
    test = torch.tensor(test[: _TEST_TOKENS // _WINDOW * _WINDOW]).view(-1, _WINDOW)
    theirs = _EPOCHS * sum(len(ids) - 1 for ids in windows) / peer["seconds"]
    ours = report.language.trained_tokens / (report.seconds["label"] + report.seconds["train"])
    table = [
        ["GPT-2", "", "", teacher],
        ["DistilGPT2", "", "", student],
        ["TRL's GKD", f"{theirs:.0f}", f"{peer['bytes'] / 1e9:.1f} GB", folder / "theirs"],
        ["`kd`", f"{ours:.0f}, {ours / theirs:.2f}×", f"{peak[0] / 1e9:.1f} GB", folder / "ours"],
    ]
    harness.print_table(
        (f"{len(windows)} windows", "Tokens a second", "Peak memory", "Test perplexity"),
        [[*cells, f"{_perplexity(model, test):.2f}"] for *cells, model in table],
    )


def _training_rows(path: Path, tokenizer) -> list[list[int]]:
    """The very windows that the job trained on."""
    file, backend = DataFile(path, path.parent, filename=path.name), tokenizer.backend_tokenizer
    chunks = rows.read(file, backend, _WINDOW, as_prompts=False, may_shorten=False)
    windows = np.concatenate([chunk.rows for chunk in chunks])
    parts = split.divide(fingerprints(windows), hold_out=False, most=reading.MOST_KEPT_BACK)
    return [backend.encode(window).ids[:_WINDOW] for window in windows[parts.train, 1]]


@torch.no_grad()
def _perplexity(folder: Path, windows: torch.Tensor) -> float:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    return float(
        torch.stack([model(ids, labels=ids).loss for ids in windows.split(2)]).mean().exp()
    )


def _on_prompts(prompts: Path, method: str) -> None:
    teacher, student = (
        contest.downloaded(f"HuggingFaceTB/SmolLM2-{size}-Instruct") for size in ("360M", "135M")
    )
    spec = {"method": {"name": method}, "training": {"effort": "quick"}}
    with harness.service() as service:
        result = harness.distill(service.client, teacher, prompts, student=student, spec=spec)
    report, figures = result.report, result.report.language
    print(report.seconds, report.training, *figures.samples, sep="\n")
    row = [
        f"`{method}`",
        f"{figures.objective.name}: {figures.objective.before:.3f} → {figures.objective.after:.3f}",
        f"{figures.agreement_before:.3f} → {report.fidelity.agreement:.3f}",
        f"{result.seconds:.0f} s",
    ]
    harness.print_table(("Method", "Held-out objective", "Agreement", "Job"), [row])


if __name__ == "__main__":
    main()

"""Every method that suits a work, on the same labelled rows for the same number of steps.

No synthetic rows are made, since `labels_only` and `mutual` could not use them. `born_again`
shares its steps between two generations. A method gets 3 seeds if its first takes under a minute.
"""

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import contest, fashion, harness, text
from potstill import Client, Student
from potstill_cli import digits

COMMON = ("labels_only", "kd", "logits", "fitnets", "relational", "born_again", "mutual")
_FASHION_ROWS, _SENTENCES = 6000, 2000


@dataclass(frozen=True)
class Work:
    teacher: Path
    options: dict[str, Any]
    train: Path
    test: Path
    student: dict[str, Any]
    training: dict[str, Any]
    methods: tuple[str, ...]


def main() -> None:
    works = {"digits": _digits, "fashion": _fashion, "sst2": _sst2}
    arguments = contest.parser(__doc__, [*works, "ensemble"])
    arguments.add_argument("--images", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = arguments.parse_args()
    for part in options.parts:
        with contest.scratch() as name, harness.service() as service:
            if part == "ensemble":
                _ensemble(service.client, Path(name), options.seeds)
                continue
            work = works[part](options, Path(name))
            rows = [_row(service.client, work, method, options.seeds) for method in work.methods]
            harness.print_table(
                (part, "Accuracy", "Seeds", "Parameters", "Steps", "Training"), rows
            )


def spec_for(work: Work, method: str, seed: int) -> dict[str, Any]:
    epochs = work.training["epochs"] // (2 if method == "born_again" else 1)
    return {
        "teacher": None if method == "mutual" else work.options,
        "transfer_set": {"label": "label"},
        "student": None if method in ("born_again", "distilbert") else work.student,
        "method": {"name": method},
        "training": work.training | {"epochs": epochs, "synthetic_rows": 0, "seed": seed},
    }


def _row(client: Client, work: Work, method: str, seeds: int) -> list[object]:
    scores, seconds = [], []
    while len(scores) < seeds and sum(seconds[:1]) < 60:
        teacher, spec = (
            None if method == "mutual" else work.teacher,
            spec_for(work, method, len(scores)),
        )
        # Without labels, so that the job trains no control of its own.
        unlabelled = {"eval_set": {"input": "text" if work.test.suffix == ".csv" else "x"}}
        result = harness.distill(
            client, teacher, work.train, eval_data=work.test, spec=spec | unlabelled, cache=True
        )
        scores.append(_accuracy(result.student, work.test))
        seconds.append(result.report.seconds["train"])
    report = result.report
    row = [f"`{method}`", f"{mean(scores):.4f}", len(scores), f"{report.student.parameters:,}"]
    print(*(row := [*row, report.training.steps, f"{mean(seconds):.1f} s"]), flush=True)
    return row


def _accuracy(student: Student, test: Path) -> float:
    data = contest.columns(test) if test.suffix == ".csv" else np.load(test)
    chosen = student.predict(data["text" if "text" in data else "x"]).argmax(axis=1)
    return float(np.mean(chosen == np.int_(data["label" if "label" in data else "y"])))


def _digits(options, folder: Path) -> Work:
    files, (rows, _, labels, _) = digits.write(folder), digits.split()
    np.savez(train := folder / "train.npz", x=rows, label=labels)
    relu = {"architecture": {"name": "mlp", "activation": "relu"}}
    training = {"epochs": 200, "batch_size": 256}
    return Work(files.state_dict, relu, train, files.test, {"hidden": [16]}, training, COMMON)


def _fashion(options, folder: Path) -> Work:
    """The ONNX teacher has no layers to read, so a small ResNet is trained on all the images."""
    (images, labels), test = (fashion.read(options.images, part) for part in ("train", "t10k"))
    teacher = harness.CACHE / "fashion-resnet"
    if not teacher.exists():
        _train_resnet(torch.from_numpy(images), torch.tensor(labels).long(), teacher)
    files = folder / "train.npz", folder / "test.npz"
    some = images[:_FASHION_ROWS], labels[:_FASHION_ROWS]
    for path, (x, y) in zip(files, (some, test), strict=True):
        np.savez(path, x=(255 * x).round().astype(np.uint8), label=y)
    names = {"labels": list(map(str, range(10)))}
    student, training = {"channels": [8, 16, 32]}, {"epochs": 10, "batch_size": 128}
    return Work(teacher, names, *files, student, training, (*COMMON, "attention"))


def _train_resnet(images: torch.Tensor, labels: torch.Tensor, folder: Path) -> None:
    torch.manual_seed(0)
    sizes = {"hidden_sizes": [64, 128], "depths": [1, 2], "layer_type": "basic"}
    model = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(num_channels=1, num_labels=10, **sizes)
    ).to(memory_format=torch.channels_last)
    batches = [batch for _ in range(3) for batch in torch.randperm(len(images)).split(128)]
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        model(images[batch], labels=labels[batch]).loss.backward()
        optimiser.step()
        schedule.step()
    model.eval().save_pretrained(folder)
    size = {"height": 28, "width": 28}
    transformers.ViTImageProcessor(size=size, image_mean=[0], image_std=[1]).save_pretrained(folder)


def _sst2(options, folder: Path) -> Work:
    columns = contest.columns(options.data / "sst2" / "train.csv")
    with (train := folder / "train.csv").open("w", encoding="utf-8", newline="") as file:
        rows = list(zip(columns["text"], columns["label"], strict=True))
        csv.writer(file).writerows([("text", "label"), *rows[:_SENTENCES]])
    teacher, dev = contest.downloaded(text.TEACHER), options.data / "sst2" / "dev.csv"
    training = {"epochs": 2, "batch_size": 32}
    return Work(teacher, {}, train, dev, {"name": "pretrained"}, training, (*COMMON, "distilbert"))


def _ensemble(client: Client, folder: Path, seeds: int) -> None:
    """Five teachers that differ in their seed, as ONNX and as state dicts, with no labels."""
    members = [digits.write(folder / str(seed), seed) for seed in range(5)]
    files, relu = members[0], {"architecture": {"name": "mlp", "activation": "relu"}}

    def report(teacher, options: dict[str, Any], **training: object):
        spec = {"teacher": options, "eval_set": {"label": "y"}, "training": training}
        return harness.distill(client, teacher, files.rows, eval_data=files.test, spec=spec).report

    alone = [report(each.onnx, {}, epochs=1, synthetic_rows=0).teacher.accuracy for each in members]
    teachers = [each.state_dict if at % 2 else each.onnx for at, each in enumerate(members)]
    options = {"ensemble": [relu if at % 2 else {} for at in range(5)]}
    reports = [report(teachers, options, seed=seed) for seed in range(seeds)]
    figures = mean(alone), reports[0].teacher.accuracy, mean(r.student.accuracy for r in reports)
    row = [*(f"{each:.4f}" for each in figures), f"{reports[0].student.parameters:,}"]
    harness.print_table(("Average member", "Ensemble", "Student", "Its parameters"), [row])


if __name__ == "__main__":
    main()

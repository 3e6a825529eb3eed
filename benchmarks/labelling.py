"""Labelling against a plain fp32 loop, against the matrix-product peak, and with a full cache."""

import io
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import timm
import torch
import transformers
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import contest, harness, imagenette, text

_ROWS = {"text": 1500, "images": 600}
HEADER = (
    "Rows a second",
    "Plain loop",
    "Potstill",
    "Ratio",
    "Share of the peak",
    "Cached, of the first time",
)


def main() -> None:
    works = {"text": _text, "images": _images}
    arguments = contest.parser(__doc__, list(works))
    arguments.add_argument("--whole", action="store_true", help="all rows, and not the first few")
    options, rows = arguments.parse_args(), []
    for part in options.parts:
        work = partial(works[part], options.data, None if options.whole else _ROWS[part])
        rounds = [_round(part, work) for _ in range(options.seeds)]
        precision, *figures = zip(*rounds, strict=True)
        plain, ours, ratio, share, cached = map(median, figures)
        each = ", ".join(f"{x:.2f}" for x in figures[2])
        rates = f"{plain:.1f}", f"{ours:.1f}", f"{ratio:.2f}× ({each})"
        rows.append([f"{part}, {precision[0]}", *rates, f"{share:.0%}", f"{cached:.1%}"])
    harness.print_table(HEADER, rows)


def _round(part: str, work: Callable) -> tuple:
    """The precision, and then the figures of the header."""
    spec = {"training": {"epochs": 1, "synthetic_rows": 0, "max_seconds": 0.001}}
    spec |= {"student": {"name": "static" if part == "text" else "cnn"}}
    with contest.scratch() as folder, harness.service() as service, torch.no_grad():
        teacher, rows, plain, flops = work(Path(folder))
        first, again = (
            harness.distill(service.client, teacher, rows, spec=spec, cache=True).report
            for _ in range(2)
        )
    # From the uploaded file: reading it counts, and so does loading the teacher, on both sides.
    seconds, count = first.seconds["read"] + first.seconds["label"], first.rows.transfer
    precision = first.soft_labels.precision
    share = flops / first.seconds["label"] / _peak(precision)
    cached = again.seconds["label"] / first.seconds["label"]
    print(part, f"{plain:.1f} s", first.seconds, again.seconds, flush=True)
    return precision, count / plain, count / seconds, plain / seconds, share, cached


def _text(data: Path, count: int | None, folder: Path) -> tuple[Path, Path, float, float]:
    """The teacher, the data, the plain loop's seconds, and the operations without padding."""
    sentences = contest.columns(data / "sst2" / "train.csv")["text"][:count]
    (path := folder / "rows.txt").write_text("\n".join(sentences), "utf-8")
    teacher = contest.downloaded(text.TEACHER)
    auto_class, started = transformers.DistilBertForSequenceClassification, time.perf_counter()
    model, tokenizer = (
        auto_class.from_pretrained(teacher),
        transformers.AutoTokenizer.from_pretrained(teacher),
    )
    for start in range(0, len(sentences), 32):
        inputs = tokenizer(sentences[start : start + 32], padding=True, return_tensors="pt")
        model(inputs.input_ids, inputs.attention_mask)
    seconds, tokens = time.perf_counter() - started, sum(map(len, tokenizer(sentences).input_ids))
    weights = sum(each.numel() for each in model.distilbert.transformer.parameters())
    return teacher, path, seconds, 2 * weights * tokens


def _images(data: Path, count: int | None, folder: Path) -> tuple[Path, Path, float, float]:
    with (
        zipfile.ZipFile(data / "imagenette" / "train.zip") as whole,
        zipfile.ZipFile(path := folder / "rows.zip", "w") as part,
    ):
        for name in [name for name in whole.namelist() if not name.endswith("/")][:count]:
            part.writestr(name, whole.read(name))
    teacher, started = contest.downloaded(imagenette.TEACHER), time.perf_counter()
    model = timm.create_model(f"local-dir:{teacher}", pretrained=True).eval()
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for start in range(0, len(names), 32):
            images = (Image.open(io.BytesIO(archive.read(n))) for n in names[start : start + 32])
            model(batch := torch.stack([view(image.convert("RGB")) for image in images]))
    seconds = time.perf_counter() - started
    with FlopCounterMode(display=False) as counter:
        model(batch[:1])
    return teacher, path, seconds, counter.get_total_flops() * len(names)


def _peak(precision: str) -> float:
    """The best of several large products, by PyTorch's default library and by oneDNN.

    For int8 it is fp32's peak, which int8 may pass.
    """
    matrix, times = (
        torch.randn(2048, 2048, dtype=torch.bfloat16 if precision == "bf16" else torch.float32),
        [],
    )
    for operand in [matrix, matrix.to_mkldnn()] * 4:
        started = time.perf_counter()
        torch.nn.functional.linear(operand, operand)
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times)


if __name__ == "__main__":
    main()

"""Ten times the rows, for one epoch with a small teacher: time, and peak anonymous memory."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import transformers
from PIL import Image

from benchmarks import contest, harness
from potstill import hub


def main() -> None:
    works = {"table": (_table, 5_000_000), "text": (_text, 1_000_000), "images": (_images, 30_000)}
    options, rows = contest.parser(__doc__, list(works)).parse_args(), []
    for part in options.parts:
        (make, most), figures = works[part], []
        for count in (most // 10, most):
            with contest.scratch() as folder, harness.service() as service:
                teacher, data, student = make(options.data, Path(folder), count)
                spec = {"student": student, "training": {"epochs": 1, "synthetic_rows": 0}}
                with harness.peak_memory(service.pid, "RssAnon") as peak:
                    result = harness.distill(service.client, teacher, data, spec=spec)
            figures.append((result.seconds, peak[0] / 1e6))
            print(part, count, figures[-1], result.report.seconds, flush=True)
        cells = (f"{a:,.0f} → {b:,.0f}, {b / a:.2f}×" for a, b in zip(*figures, strict=True))
        rows.append([f"{part}, to {most:,}", *cells])
    harness.print_table(["Ten times the rows", "Seconds", "Peak memory, MB"], rows)


def _table(data: Path, folder: Path, count: int) -> tuple[Path, Path, dict]:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from potstill.convert.scikit_learn import from_scikit_learn

    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.standard_normal((count, 8)).round(4), columns=list("abcdefgh"))
    rows["kind"] = random.choice(["x", "y", "z"], count)
    columns, some = (
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"),
        rows[:2000],
    )
    model = make_pipeline(columns, RandomForestClassifier(10, max_depth=6))
    from_scikit_learn(model.fit(some, some["a"] * some["b"] > 0), folder / "teacher.onnx", some)
    rows.to_csv(folder / "rows.csv", index=False)
    return folder / "teacher.onnx", folder / "rows.csv", {"hidden": [16]}


def _text(data: Path, folder: Path, count: int) -> tuple[Path, Path, dict]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(contest.downloaded(hub.SMALL_TEXT_MODEL))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(num_hidden_layers=1, **sizes)
    )
    for part in (model, tokenizer):
        part.save_pretrained(folder / "teacher")
    words = np.array(" ".join(contest.columns(data / "sst2" / "train.csv")["text"]).split(), object)
    sentences = words[np.random.default_rng(0).integers(len(words), size=(count, 12))]
    (folder / "rows.txt").write_text("\n".join(map(" ".join, sentences)), "utf-8")
    return folder / "teacher", folder / "rows.txt", {"name": "text_cnn", "width": 4}


def _images(data: Path, folder: Path, count: int) -> tuple[Path, Path, dict]:
    model, random = timm.create_model("test_resnet", num_classes=10), np.random.default_rng(0)
    model.pretrained_cfg |= {"input_size": (3, 64, 64)}
    timm.models._hub.save_for_hf(model, folder / "teacher", safe_serialization=True)
    with zipfile.ZipFile(folder / "rows.zip", "w") as archive:
        for number in range(count):
            colours = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
            colours.resize((128, 96)).save(content := io.BytesIO(), "JPEG")
            archive.writestr(f"{number}.jpg", content.getvalue())
    return folder / "teacher", folder / "rows.zip", {"channels": [8, 8, 16]}


if __name__ == "__main__":
    main()

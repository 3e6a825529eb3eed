"""Runs the commands and snippets of the README and the recipes, on tiny files with their names."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from potstill import Client
from potstill_cli.main import main
from tests.support import images, language, models, tables, text
from tests.support.system import ROOT

NET = "from torch import nn\nclass Net(nn.Sequential): pass\n"


def table_files(teachers, *data):
    rows = tables.frame()[["age", "job"]].dropna()
    target = rows["age"] > 45
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    for name in data:
        rows.assign(species=target).to_csv(name, index=False)
    for name in teachers:
        _, exported = tables.pipeline(RandomForestClassifier(2), tables.classes)
        Path(name).write_bytes(exported.SerializeToString())
    if teachers:
        for name in data:
            tables.frame().assign(species=np.arange(300) % 2).to_csv(name, index=False)
    pipeline = make_pipeline(columns, LogisticRegression()).fit(rows, target)
    return {"rows": rows, "target": target, "pipeline": pipeline, "model": pipeline}


def array_files():
    import joblib

    rows, model = models.rows(), models.mlp()
    np.save("rows.npy", rows)
    np.savez("test.npz", x=models.rows(seed=1), y=np.arange(200) % 3)
    np.savetxt("rows.csv", rows, delimiter=",")
    Path("teacher.onnx").write_bytes(models.onnx_model().SerializeToString())
    torch.save(model.state_dict(), "teacher.pt")
    torch.save(model, "model.pt")
    Path("train.py").write_text(NET)
    joblib.dump(LogisticRegression().fit(rows, rows[:, 0] > 0), "model.joblib")


def text_files():
    for name in ("reviews.csv", "new.csv"):
        Path(name).write_text("\n".join(["text", *text.sentences(40)]))
    text.folder_of(Path(), text.classifier()).rename(
        place("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    )


def image_files():
    for folder in ("photos", "new_photos"):
        for name, content in images.named(images.pictures(20, 32, 32), [folder]).items():
            place(name).write_bytes(content)
    images.timm_folder(Path(), classes=1000)[1].rename(place("timm/resnet18.a1_in1k"))


def language_files():
    Path("articles.txt").write_text("\n".join(text.sentences(100)))
    for name, layers in (("openai-community/gpt2", 2), ("distilbert/distilgpt2", 1)):
        text.folder_of(Path(), language.causal("gpt2", layers), language.tokenizer()).rename(
            place(name)
        )


def place(name):
    """A folder here stands in for the hub model of that name."""
    Path(name).parent.mkdir(exist_ok=True)
    return Path(name)


PAGES = {
    "README.md": lambda: table_files(["forest.onnx"], "customers.csv", "new.csv"),
    "docs/tables.md": lambda: table_files([], "rows.csv", "new.csv"),
    "docs/methods.md": lambda: table_files(
        ["forest.onnx", "boosted.onnx", "linear.onnx"], "rows.csv"
    ),
    "docs/models.md": array_files,
    "docs/goals.md": array_files,
    "docs/pipelines.md": array_files,
    "docs/text.md": text_files,
    "docs/images.md": image_files,
    "docs/language-models.md": language_files,
}


@pytest.mark.parametrize("stack_name", ["embedded"])
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_snippets_run(page, service, tmp_path, monkeypatch):
    submit = Client.submit

    def briefly(client, spec, **options):
        return submit(
            client,
            spec.model_dump(mode="json", exclude_none=True)
            | {"training": {"epochs": 1, "synthetic_rows": 0}},
            **options,
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Client, "submit", briefly)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("POTSTILL_URL", service.host.url)
    monkeypatch.setenv("POTSTILL_API_KEY", service.key)
    names = PAGES[page]() or {}
    for kind, block in re.findall(
        r"```(sh|python|yaml)\n(.*?)```", (ROOT / page).read_text(), re.S
    ):
        if kind == "yaml":
            Path("job.yaml").write_text(block)
        elif kind == "python":
            exec(block, names)
        for line in re.findall(r"^potstill ([^>\n]*)", block, re.M):
            done = CliRunner().invoke(main, shlex.split(line, comments=True))
            # One epoch may well miss a goal.
            assert done.exit_code in (0, 4), (line, done.output, done.exception)
    assert any(service.client.jobs(status="succeeded"))

"""Three kinds of work. Each trains its own teacher first, so that nothing is downloaded."""

import copy
import csv
import gzip
import zipfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks import contest
from benchmarks.gpu import plain
from potstill_cli import digits


class Digits:
    title = "Digits, MLP → width 16"
    epochs = (50, 100, 200, 400, 800)

    def __init__(self, data: Path, folder: Path) -> None:
        files = digits.write(folder)
        self.files = {"teacher": files.state_dict, "transfer_set": files.rows}
        relu = {"architecture": {"name": "mlp", "activation": "relu"}}
        self.spec = {"teacher": relu, "student": {"name": "mlp", "hidden": [16]}}
        self._teacher = _perceptron(64, 512, 512, 10)
        self._teacher.load_state_dict(torch.load(files.state_dict))
        self.test = np.load(files.test)["x"]
        self.test_batches = [({"input": torch.from_numpy(self.test)}, None)]
        self.answers = plain.choices(self._teacher.cuda(), self.test_batches)

    def plain_student(self, epochs: int, settings: dict) -> nn.Module:
        """The published recipe, which is faster here in fp32 and with no loader."""
        rows, student = (
            torch.from_numpy(np.load(self.files["transfer_set"])).cuda(),
            _perceptron(64, 16, 10).cuda(),
        )
        optimiser = torch.optim.Adam(student.parameters(), 1e-3, fused=True)
        for _ in range(epochs):
            for batch in rows[torch.randperm(len(rows), device="cuda")].split(64):
                with torch.no_grad():
                    targets = (self._teacher(batch) / 3).softmax(dim=1)
                guesses = (student(batch) / 3).log_softmax(dim=1)
                optimiser.zero_grad()
                (9 * functional.kl_div(guesses, targets, reduction="batchmean")).backward()
                optimiser.step()
        return student


class Text:
    title = "SST-2 phrases, DistilBERT's layers → 2 of them"
    epochs = (1, 2, 4)

    def __init__(self, data: Path, folder: Path) -> None:
        phrases = data / "sst2" / "train_phrases.csv.gz"
        with gzip.open(phrases, "rt", encoding="utf-8", newline="") as file:
            self._rows = [(row["text"], int(row["label"])) for row in csv.DictReader(file)]
        words = Counter(word for text, _ in self._rows for word in text.replace("-", " - ").split())
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
        self._tokenizer = transformers.BertTokenizer(
            vocab={token: index for index, token in enumerate(tokens)}, model_max_length=128
        )
        config = transformers.DistilBertConfig(vocab_size=len(tokens))
        untrained = transformers.DistilBertForSequenceClassification(config)
        self._teacher = plain.train(untrained, self._batches(self._rows, 256, True), 2, 1e-4)
        for part in (self._teacher, self._tokenizer):
            part.save_pretrained(folder / "teacher")
        transfer = folder / "phrases.txt"
        transfer.write_text("\n".join(text for text, _ in self._rows), "utf-8")
        self.files = {"teacher": _zipped(folder / "teacher"), "transfer_set": transfer}
        self.spec = {"student": {"name": "shallow", "layers": 2}}
        self.test = contest.columns(data / "sst2" / "test.csv")["text"]
        self.test_batches = self._batches([(text, 0) for text in self.test], 256, False)
        self.answers = plain.choices(self._teacher, self.test_batches)

    def plain_student(self, epochs: int, settings: dict) -> nn.Module:
        student = copy.deepcopy(self._teacher)
        del student.distilbert.transformer.layer[2:]
        return plain.train(
            student, self._batches(self._rows, 64, True), epochs, 1e-4, self._teacher
        )

    def _batches(self, rows: list[tuple[str, int]], size: int, shuffle: bool) -> DataLoader:
        def collate(batch: list[tuple[str, int]]) -> tuple[dict, torch.Tensor]:
            texts, labels = zip(*batch, strict=True)
            inputs = self._tokenizer(
                list(texts), padding=True, return_tensors="pt", return_token_type_ids=False
            )
            return dict(inputs), torch.tensor(labels)

        return DataLoader(rows, size, shuffle, collate_fn=collate)


class Images:
    title = "Imagenette at 128 pixels, ResNet-18 → `cnn`"
    epochs = (10, 20, 40, 80, 160)

    def __init__(self, data: Path, folder: Path) -> None:
        transfer = data / "imagenette" / "train.zip"
        self._train, test = (
            _Pictures(transfer, True),
            _Pictures(transfer.with_name("test.zip"), False),
        )
        untrained = timm.create_model("resnet18", num_classes=10)
        untrained.pretrained_cfg |= {
            "input_size": (3, 128, 128),
            "crop_pct": 1,
            "interpolation": "bilinear",
        }
        self._teacher = plain.train(
            untrained.to(memory_format=torch.channels_last), self._batches(), 20, 2e-3
        )
        timm.models._hub.save_for_hf(self._teacher, folder / "teacher", safe_serialization=True)
        self.files = {"teacher": _zipped(folder / "teacher"), "transfer_set": transfer}
        self.spec = {"student": {"name": "cnn"}}
        self.test, self.test_batches = test.images, DataLoader(test, 128)
        self.answers = plain.choices(self._teacher, self.test_batches)

    def plain_student(self, epochs: int, settings: dict) -> nn.Module:
        student = _Convolutional(settings["student"]["channels"])
        student.to(memory_format=torch.channels_last)
        return plain.train(student, self._batches(), epochs, 5e-3, self._teacher)

    def _batches(self) -> DataLoader:
        return DataLoader(
            self._train, 64, True, num_workers=8, pin_memory=True, persistent_workers=True
        )


class _Pictures(Dataset):
    """Decoded once, and not in every epoch."""

    def __init__(self, path: Path, vary: bool) -> None:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            self.images = [Image.open(archive.open(name)).convert("RGB") for name in names]
        self._labels = np.unique([Path(name).parent.name for name in names], return_inverse=True)[1]
        varied = v2.RandomResizedCrop(128, (0.3, 1)), v2.RandomHorizontalFlip()
        self._view = v2.Compose(
            [
                *(varied if vary else (v2.Resize(128), v2.CenterCrop(128))),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
            ]
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[dict, int]:
        return {"x": self._view(self.images[index])}, self._labels[index]


class _Convolutional(nn.Sequential):
    """Two convolutions and a pooling for each of the widths that Potstill chose."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        for before, width in pairwise([3, *widths]):
            for inputs in (before, width):
                self.append(nn.Conv2d(inputs, width, 3, padding=1, bias=False))
                self.extend([nn.BatchNorm2d(width), nn.ReLU()])
            self.append(nn.MaxPool2d(2))
        self.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x)


def _perceptron(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _zipped(folder: Path) -> Path:
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    return folder.with_suffix(".zip")

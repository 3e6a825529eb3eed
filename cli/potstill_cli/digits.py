"""The reference experiment: a 64-512-512-10 teacher for scikit-learn's handwritten digits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from potstill.inputs import ArrayInput
from potstill.readers.data_file import Array
from potstill_engine import perceptron
from potstill_engine.onnx_graph import Graph


@dataclass(frozen=True)
class Files:
    onnx: Path
    state_dict: Path
    rows: Path
    """The training images, without their labels."""
    test: Path
    """Other images in `x`, with their labels in `y`."""


def split() -> list[Array]:
    """The training and test images, and then their labels."""
    images, labels = load_digits(return_X_y=True)
    parts: list[Array] = train_test_split(
        (images / 16).astype(np.float32), labels, test_size=0.3, random_state=0, stratify=labels
    )
    return parts


def write(folder: Path, seed: int = 0) -> Files:
    train_x, test_x, train_y, test_y = split()
    teacher = _train(torch.from_numpy(train_x), torch.from_numpy(train_y), seed)
    graph = Graph()
    pixels = graph.float_rows(ArrayInput(name="pixels", dtype="float32", shape=[64]))

    folder.mkdir(parents=True, exist_ok=True)
    files = Files(
        *(folder / name for name in ("teacher.onnx", "teacher.pt", "rows.npy", "test.npz"))
    )
    files.onnx.write_bytes(graph.finish(perceptron.write(graph, teacher, pixels), "logits", 10))
    torch.save(teacher.state_dict(), files.state_dict)
    np.save(files.rows, train_x)
    np.savez(files.test, x=test_x, y=test_y)
    return files


def _train(images: torch.Tensor, labels: torch.Tensor, seed: int) -> nn.Sequential:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    teacher = perceptron.stack(
        [nn.Linear(64, 512), nn.Linear(512, 512), nn.Linear(512, 10)], "relu"
    )
    optimiser = torch.optim.Adam(teacher.parameters(), lr=1e-3)
    for _ in range(30):
        for batch in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(teacher(images[batch]), labels[batch]).backward()
            optimiser.step()
    return teacher

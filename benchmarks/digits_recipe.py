"""The published recipe for digits, as a plain PyTorch script from files to ONNX.

It imports nothing of Potstill. It prints the seconds that labelling and training took.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

TEMPERATURE, RATE, BATCH_ROWS, EPOCHS = 3, 1e-3, 64, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("teacher", "rows", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    teacher = nn.Sequential(
        nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    teacher.load_state_dict(torch.load(arguments.teacher))
    rows = torch.from_numpy(np.load(arguments.rows))
    torch.manual_seed(arguments.seed)
    width = arguments.width
    student = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
    optimiser = torch.optim.Adam(student.parameters(), lr=RATE)

    started = time.perf_counter()
    # Once, not for every batch: the student is the same, and the recipe is at its fastest.
    with torch.no_grad():
        soft_labels = (teacher.eval()(rows) / TEMPERATURE).softmax(dim=1)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(BATCH_ROWS):
            log_q = (student(rows[batch]) / TEMPERATURE).log_softmax(dim=1)
            loss = functional.kl_div(log_q, soft_labels[batch], reduction="batchmean")
            optimiser.zero_grad()
            (TEMPERATURE**2 * loss).backward()
            optimiser.step()
    print(time.perf_counter() - started)

    torch.onnx.export(
        student.eval(),
        (rows[:2],),
        arguments.output,
        input_names=["pixels"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    main()

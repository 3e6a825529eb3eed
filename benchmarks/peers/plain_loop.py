"""The usual script: Adam at 1e-3, T = 3, 10 epochs, and the teacher run on every batch.

The student has the layers of Potstill's. Arguments: the ONNX teacher, train.npy and test.npz.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from potstill.runtime import open_session

TEMPERATURE, EPOCHS = 3, 10


def convolution(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()


started = time.perf_counter()
torch.manual_seed(0)
teacher, images = open_session(Path(sys.argv[1])), torch.from_numpy(np.load(sys.argv[2]))
student = nn.Sequential(
    *(*convolution(1, 8), nn.MaxPool2d(2)),
    *(*convolution(8, 16), *convolution(16, 16), nn.MaxPool2d(2)),
    *(*convolution(16, 32), *convolution(32, 32), nn.MaxPool2d(2)),
    *(nn.Flatten(), nn.Linear(288, 10)),
).to(memory_format=torch.channels_last)
optimiser = torch.optim.Adam(student.parameters(), lr=1e-3)
for _ in range(EPOCHS):
    for batch in torch.randperm(len(images)).split(128):
        (logits,) = teacher.run(None, {teacher.get_inputs()[0].name: images[batch].numpy()})
        targets = functional.softmax(torch.from_numpy(logits) / TEMPERATURE, dim=1)
        guesses = functional.log_softmax(student(images[batch]) / TEMPERATURE, dim=1)
        optimiser.zero_grad()
        (functional.kl_div(guesses, targets, reduction="batchmean") * TEMPERATURE**2).backward()
        optimiser.step()
seconds = time.perf_counter() - started

test = np.load(sys.argv[3])
with torch.no_grad():
    score = float(
        np.mean(student.eval()(torch.from_numpy(test["x"])).argmax(1).numpy() == test["y"])
    )
parameters = sum(parameter.numel() for parameter in student.parameters())
print(json.dumps({"score": score, "seconds": seconds, "parameters": parameters}))

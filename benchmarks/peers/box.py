"""torchdistill's `DistillationBox` with its `KDLoss`: 2 epochs with the teacher live.

Arguments: the teacher's folder, the student's, and the folder of Imagenette.
"""

import csv
import json
import sys
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
from torch.utils.data import RandomSampler
from torchdistill.core.distillation import get_distillation_box
from torchvision.datasets import ImageFolder

EPOCHS, BATCH = 2, 32
data = Path(sys.argv[3])


def images(name, folder):
    with zipfile.ZipFile(data / f"{name}.zip") as archive:
        archive.extractall(Path(folder, name))
    return ImageFolder(Path(folder, name), transform)


with (data / "classes.csv").open() as file:
    classes = [int(row["imagenet_index"]) for row in csv.DictReader(file)]
started = time.perf_counter()
torch.manual_seed(0)
teacher = timm.create_model(f"local-dir:{sys.argv[1]}", pretrained=True)
teacher.fc.weight.data, teacher.fc.bias.data = teacher.fc.weight[classes], teacher.fc.bias[classes]
student = timm.create_model(f"local-dir:{sys.argv[2]}", pretrained=True, num_classes=len(classes))
for model in (teacher, student):
    model.to(memory_format=torch.channels_last)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(teacher))

with TemporaryDirectory() as folder:
    train = images("train", folder)
    outputs = {
        f"{whose}_module_{part}": value
        for whose in ("student", "teacher")
        for part, value in (("path", "."), ("io", "output"))
    }
    loss = {"key": "KDLoss", "kwargs": {**outputs, "temperature": 2, "alpha": 0}}
    config = {
        "num_epochs": EPOCHS,
        "train_data_loader": {
            "dataset_id": "train",
            "sampler": {"class_or_func": RandomSampler},
            "kwargs": {"batch_size": BATCH, "drop_last": True},
        },
        "teacher": {"forward_proc": "forward_batch_only", "requires_grad": False},
        "student": {"forward_proc": "forward_batch_only"},
        "optimizer": {"key": "AdamW", "kwargs": {"lr": 1e-3}},
        "scheduler": {
            "key": "OneCycleLR",
            "kwargs": {"max_lr": 1e-3, "total_steps": EPOCHS * (len(train) // BATCH)},
            "scheduling_step": 1,
        },
        "criterion": {
            "key": "WeightedSumLoss",
            "kwargs": {"sub_terms": {"kd": {"criterion": loss, "weight": 1}}},
        },
    }
    device = torch.device("cpu")
    box = get_distillation_box(teacher, student, {"train": train}, config, device, None, False, 1)
    for epoch in range(EPOCHS):
        box.pre_epoch_process(epoch=epoch)
        for batch, _, extras in box.train_data_loader:
            box.post_forward_process(loss=box.forward_process(batch, None, extras))
        box.post_epoch_process()
    seconds = time.perf_counter() - started

    student.eval()
    test = images("test", folder)
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(test, BATCH)
        right = sum(
            int((student(batch).argmax(dim=1) == labels).sum()) for batch, labels in batches
        )
parameters = sum(parameter.numel() for parameter in student.parameters())
print(json.dumps({"score": right / len(test), "seconds": seconds, "parameters": parameters}))

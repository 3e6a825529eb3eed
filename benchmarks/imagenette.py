"""Imagenette: ResNet-18 into MobileNetV3-small, with no labels. Scored on test.zip.

The student was pretrained on these very classes, so its untrained score is shown too.
"""

import zipfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks import contest, harness
from potstill import Student, hub

TEACHER = "timm/resnet18.a1_in1k"
JOBS = {"quick": ("`quick`", {"training": {"effort": "quick"}}), "default": ("Default effort", {})}


def answers(name: str, images: list[Image.Image], classes: list[int]) -> np.ndarray:
    """By timm alone, with the model's own preprocessing."""
    model = timm.create_model(f"local-dir:{contest.downloaded(name)}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        batches = torch.stack([transform(image) for image in images]).split(25)
        return torch.cat([model(batch)[:, classes] for batch in batches]).argmax(dim=1).numpy()


def main() -> None:
    options = contest.parser(__doc__, ["peer", *JOBS]).parse_args()
    folder, teacher = options.data / "imagenette", contest.downloaded(TEACHER)
    table = contest.columns(folder / "classes.csv")
    classes = list(map(int, table["imagenet_index"]))
    with zipfile.ZipFile(folder / "test.zip") as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        images = [Image.open(archive.open(name)).convert("RGB") for name in names]
    labels = np.array([table["wnid"].index(Path(name).parent.name) for name in names])
    theirs, untrained = (answers(n, images, classes) for n in (TEACHER, hub.SMALL_IMAGE_MODEL))
    print(f"Teacher: accuracy {np.mean(theirs == labels):.4f}")
    print(
        f"Untrained student: accuracy {np.mean(untrained == labels):.4f}, "
        f"agreement {np.mean(untrained == theirs):.4f}"
    )

    def accuracy(student: Student) -> float:
        chosen = student.predict(images).argmax(axis=1)
        print(f"Agreement {np.mean(chosen == theirs):.4f}")
        return float(np.mean(chosen == labels))

    rows, peer = [], None
    if "peer" in options.parts:
        models = teacher, contest.downloaded(hub.SMALL_IMAGE_MODEL)
        peer = contest.peer("torchdistill", ["torchdistill", "timm"], "box.py", *models, folder)
        rows.append(peer)
    with harness.service() as service:
        # Once untimed, in which the service downloads the student's weights.
        warm = {"teacher": {"classes": classes}, "training": {"effort": "quick"}}
        harness.distill(service.client, teacher, folder / "train.zip", spec=warm)
        for work, spec in (JOBS[part] for part in options.parts if part in JOBS):
            files, spec = (teacher, folder / "train.zip"), {"teacher": {"classes": classes}, **spec}
            rows.append(contest.ours(service.client, work, files, spec, accuracy, options.seeds))
    contest.show(rows, peer)


if __name__ == "__main__":
    main()

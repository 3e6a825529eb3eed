"""Fashion-MNIST: an ONNX CNN into the default `cnn`, with no labels. Accuracy on test.

The images come from Debian's `dataset-fashion-mnist`.
"""

import gzip
from pathlib import Path

import numpy as np

from benchmarks import contest, harness
from potstill import Student

JOBS = {"quick": ("`cnn`, `quick`", {"training": {"effort": "quick"}}), "default": ("`cnn`", {})}


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 1, 28, 28) / np.float32(255), labels[8:]


def main() -> None:
    arguments = contest.parser(__doc__, ["peer", *JOBS])
    arguments.add_argument("--images", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = arguments.parse_args()
    teacher = options.data / "fashion_mnist" / "teacher.onnx"
    images, labels = read(options.images, "t10k")

    def accuracy(student: Student) -> float:
        return float(np.mean(student.predict(images).argmax(axis=1) == labels))

    rows, peer = [], None
    with contest.scratch() as folder:
        train, test = Path(folder, "train.npy"), Path(folder, "test.npz")
        np.save(train, read(options.images, "train")[0])
        np.savez(test, x=images, y=labels)
        if "peer" in options.parts:
            work = "A plain loop with a live teacher"
            rows.append(peer := contest.peer(work, None, "plain_loop.py", teacher, train, test))
        with harness.service() as service:
            for work, spec in (JOBS[part] for part in options.parts if part in JOBS):
                files = teacher, train
                rows.append(
                    contest.ours(service.client, work, files, spec, accuracy, options.seeds)
                )
    contest.show(rows, peer)


if __name__ == "__main__":
    main()

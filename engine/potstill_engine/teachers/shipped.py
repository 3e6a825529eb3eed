"""An earlier student for text or images, run as its users would run it."""

from collections.abc import Callable
from pathlib import Path

from potstill.manifest import MODEL
from potstill.readers.data_file import Array
from potstill.student import Student
from potstill_engine.job import Job
from potstill_engine.pretrained.folders import refusing
from potstill_engine.teachers.base import Teacher
from potstill_engine.teachers.onnx_file import OnnxFile


class ShippedTeacher(Teacher):
    outputs_logits = True

    def __init__(self, folder: Path, job: Job) -> None:
        self.parameters = OnnxFile(folder / MODEL, None).parameters()
        self.bytes = (folder / MODEL).stat().st_size
        self._folder = folder
        self._student = Student(folder, threads=job.order.threads)
        manifest = self._student.manifest
        self.input, self.task = manifest.preprocessing, manifest.task
        self.class_names = manifest.labels

    def run(self, rows: Array) -> Array:
        with refusing("run the model on these rows"):
            return self.input.run(self._student.run_feed, rows)

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        return "onnxruntime", Student(self._folder, threads=1).run_batch

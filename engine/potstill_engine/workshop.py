"""Sets up trials of students that give one vector for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from potstill.readers.data_file import Array
from potstill.spec import StudentSpec
from potstill_engine import material, students
from potstill_engine.judge import RowJudge
from potstill_engine.learner import Learner
from potstill_engine.methods import Method
from potstill_engine.product import OnnxProduct
from potstill_engine.search import Candidate, Workshop
from potstill_engine.seeds import seed_torch
from potstill_engine.sources import Labels, Source
from potstill_engine.students import Brief, Encoded, Student
from potstill_engine.trials import Trial, describe, schedule


class RowWorkshop(Workshop[OnnxProduct]):
    def __init__(self, brief: Brief, sample: Array) -> None:
        self.job = brief.job
        self.teacher_parameters = brief.teacher.parameters
        self._brief = brief
        self._sample = sample

    def build(self, candidate: Candidate[Method], variant: int = 0) -> Student:
        seed_torch("initial weights", candidate.training.seed, *[variant] * bool(variant))
        return students.build(candidate.student, self._brief)

    def trials(self, candidate: Candidate[Method], first: int) -> Iterator[Trial]:
        brief = self._brief if candidate.method.taught else self._untaught

        def make(variant: int) -> Student:
            student = self.build(candidate, variant)
            student.start(brief)
            return student

        for number, learner in enumerate(candidate.method.learners(make, brief), first):
            yield self._set_up(number, learner, candidate, brief.material)

    def product(self, student: Student) -> OnnxProduct:
        return OnnxProduct(student, self._brief.material, self._sample, self.job.order.threads)

    def sizes(self, family: StudentSpec) -> Sequence[StudentSpec]:
        return students.ladder(family, self._brief)

    @cached_property
    def _untaught(self) -> Brief:
        brief, whole = self._brief, self._brief.material
        if whole.labels is None:  # Peers, whose material is labels already.
            return brief
        labelled = material.from_labels(
            brief.job, brief.task, whole.rows, whole.labels, whole.split
        )
        return replace(brief, material=labelled, labeller=None)

    def _set_up(
        self,
        number: int,
        learner: Learner[Student],
        candidate: Candidate[Method],
        lessons: material.Material,
    ) -> Trial:
        student, method, training = learner.student, candidate.method, candidate.training
        device, split, labels = self.job.order.device, lessons.split, None
        if method.uses_labels and lessons.labels is not None:
            labels = Labels(
                lessons.labels, *map(lessons.labelled, (split.train, split.validation[:256]))
            )
        source = Source(
            student.encoded(lessons.rows),
            Encoded(lessons.soft_labels, torch.from_numpy).on(device),
            (
                np.r_[split.train, lessons.synthetic],
                np.r_[split.validation, lessons.synthetic_validation],
            ),
            labels,
            seed=training.seed,
            device=device,
        )
        recipe = method.adjusted(student.recipe(training.effort), len(source))
        recipe = recipe.overridden(training, len(source), device)
        pinned = self._brief.teacher.pinned
        settings = {
            **({"teacher": pinned} if pinned else {}),
            **describe(student, method.spec, **learner.chosen),
            "training": schedule(training, recipe, len(source))
            | {"synthetic_rows": len(lessons.synthetic)},
        }
        judge = RowJudge(self._brief.task, self._brief.material)
        return Trial(number, learner, source, judge, recipe, settings)

"""A teacher that gives one vector for each row: classes, values or an embedding."""

from pathlib import Path

from potstill.evidence import Control, Generation
from potstill.report import Report, SoftLabels
from potstill_engine import control, export, material, methods, reading, reporting
from potstill_engine.courses.base import Course
from potstill_engine.datasets import DataSet
from potstill_engine.evaluate import Answers
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller, choose_precision
from potstill_engine.search import Searcher
from potstill_engine.students import Brief
from potstill_engine.teachers import Teacher
from potstill_engine.trials import Trial
from potstill_engine.workshop import RowWorkshop


class RowCourse(Course):
    def __init__(self, job: Job, teacher: Teacher, transfer: DataSet) -> None:
        self.job = job
        self.given = reading.read(job, teacher, transfer)

    def label(self) -> None:
        job, given = self.job, self.given
        teacher, task = given.teacher, given.task
        precision = choose_precision(job, teacher, task, given.sample, given.sample_outputs)
        labeller = Labeller(job, teacher, task, precision)
        self._exact = labeller if precision == "fp32" else Labeller(job, teacher, task, "fp32")
        lessons = material.prepare(
            job,
            given.kind,
            (labeller, self._exact),
            given.transfer,
            given.labels,
            given.parts,
            task.width,
            self._synthetic_rows(),
        )
        self.brief = Brief(teacher, task, lessons, labeller, job)
        cached = labeller.shards.cached_rows
        self._soft_labels = SoftLabels(
            cached=cached == labeller.shards.rows,
            cached_rows=cached,
            precision=precision,
            device=teacher.device,
        )

    def train(self) -> None:
        given = self.given
        workshop = RowWorkshop(self.brief, given.sample)
        self._searcher = searcher = Searcher(workshop)
        own = methods.own_student(self.job.spec.method)
        families = [own] if own else given.kind.families
        self.chosen = searcher.run(workshop.ladders(given.candidates, families))
        self._control = None
        is_control = self.chosen.candidate.method.spec.name == "labels_only"
        can_compare = given.setting.has_labels and len(given.exam.known_labels)
        if can_compare and not is_control and searcher.seconds_left > 0:
            self._control = control.train(workshop, searcher, self.chosen, given.setting)

    def evaluate(self, folder: Path) -> Report:
        job, given, chosen = self.job, self.given, self.chosen
        provenance = reporting.provenance(job, given.teacher)
        shipped = export.write_student(chosen, given.task, provenance, folder, given.sample)
        answers = Answers(given.exam.outputs(shipped.run), given.exam.soft_labels(self._exact))
        result = reporting.Result(given, self.brief.material, chosen, shipped, answers, folder)
        report = reporting.report(job, result, self._soft_labels, self._searcher.records)

        def figures(trial: Trial) -> dict[str, float]:
            outputs = given.exam.outputs(trial.learner.student.run)
            fidelity = given.task.fidelity(outputs, answers.teacher).value
            return given.exam.quality(given.task, outputs) | {"fidelity": fidelity}

        if untaught := self._control:
            report.control = Control(labelled=len(untaught.source), **figures(untaught))
        if chosen.candidate.method.spec.name == "born_again":
            line = enumerate([*chosen.earlier, chosen.trial], 1)
            report.generations = [Generation(number=n, **figures(trial)) for n, trial in line]
        return report

    def write_soft_labels(self, folder: Path) -> None:
        export.write_soft_labels(self.brief.material, self.given.task, self.given.transfer, folder)

    def _synthetic_rows(self) -> int:
        given, training = self.given, self.job.spec.training
        if not any(candidate.method.taught for candidate in given.candidates):
            return 0
        if training.synthetic_rows is not None:
            return training.synthetic_rows
        return given.kind.synthetic_rows(
            training.effort, given.transfer.rows, len(given.parts.train)
        )

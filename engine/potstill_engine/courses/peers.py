"""A job with no teacher. The peers train on labels, and together they then stand in for one."""

from pathlib import Path

from potstill.report import Report
from potstill_engine import datasets, material
from potstill_engine.courses.rows import RowCourse
from potstill_engine.job import Job
from potstill_engine.methods.mutual import Cohort
from potstill_engine.students import Brief
from potstill_engine.teachers.peers import Peers


class PeerCourse(RowCourse):
    def __init__(self, job: Job) -> None:
        self._peers = Peers(job)
        transfer = datasets.read(job, "transfer_set", self._peers.input)
        with job.reading(transfer.role):
            self._peers.name_classes(transfer.labels)
        super().__init__(job, self._peers, transfer)

    def label(self) -> None:
        job, given = self.job, self.given
        assert given.labels is not None
        lessons = material.from_labels(
            job, given.task, given.transfer.rows, given.labels, given.parts
        )
        self.brief = Brief(self._peers, given.task, lessons, None, job)

    def evaluate(self, folder: Path) -> Report:
        cohort = self.chosen.trial.learner
        assert isinstance(cohort, Cohort)
        self._peers.take_over([peer.run for peer in cohort.peers], self.chosen.record.parameters)
        super().label()
        report = super().evaluate(folder)
        report.notes.append(
            f"There was no teacher. Its figures here are those of all {len(cohort.peers)} peers "
            "together, the student among them, with their probabilities averaged."
        )
        return report

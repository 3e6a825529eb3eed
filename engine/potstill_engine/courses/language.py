"""A teacher that gives a distribution over tokens at each position of a text."""

from pathlib import Path

import numpy as np

from potstill.readers.data_file import Array
from potstill.report import Report, SoftLabels
from potstill.spec import ShallowStudent
from potstill_engine.courses.base import Course
from potstill_engine.datasets import DataSet
from potstill_engine.job import Job
from potstill_engine.language import export, reading, reporting, tokens
from potstill_engine.language.examiner import Examiner
from potstill_engine.language.labelling import Labeller
from potstill_engine.language.top_k import TopK
from potstill_engine.language.workshop import LanguageWorkshop, Lessons
from potstill_engine.rows import Ragged, TextRows, pieces
from potstill_engine.search import Searcher
from potstill_engine.teachers import Teacher
from potstill_engine.teachers.language import LanguageTeacher


class LanguageCourse(Course):
    def __init__(self, job: Job, teacher: Teacher) -> None:
        assert isinstance(teacher, LanguageTeacher)
        self._job, self._teacher = job, teacher
        self._given = reading.read(job, teacher)

    def label(self) -> None:
        job, teacher, given = self._job, self._teacher, self._given
        transfer, parts, tokeniser = given.transfer, given.parts, teacher.tokeniser
        temperatures = [t for each in given.candidates for t in each.method.cached_temperatures]
        top_k = TopK(tokeniser.size, temperatures)
        self._exact = Labeller(job, teacher, top_k, given.new_tokens, "fp32")
        sample = tokens.padded(tokeniser.encode(transfer.rows[parts.train[-2:]]))
        self._labeller = labeller = self._exact.fastest(sample)
        rows = TextRows(job.subfolder("lessons") / "rows")
        soft_labels = Ragged(job.subfolder("lessons") / "soft_labels") if temperatures else None
        # Training rows go from the end, so that their shards are the same whatever is held out.
        for part in (parts.validation, parts.train[::-1]):
            for indices in pieces(part, reading.SHARD_ROWS):
                some = transfer.rows[indices]
                if given.method.answers == "sampled":
                    some[:, 1] = "."  # The student writes its own. This only marks where.
                rows.append(some := self._answered(transfer, some, labeller))
                if soft_labels is not None:
                    encoded = tokeniser.encode(some)
                    counts = np.array(list(map(tokens.predicted, encoded)))
                    soft_labels.append(labeller.label(transfer.role, encoded), counts)
                job.advance(len(rows) / (len(parts.validation) + len(parts.train)))
        lessons = Lessons(rows, len(parts.validation), soft_labels)
        self._workshop = LanguageWorkshop(job, teacher, labeller, lessons, given.new_tokens)

    def train(self) -> None:
        self._searcher = Searcher(self._workshop)
        self._chosen = self._searcher.run(
            self._workshop.ladders(self._given.candidates, [ShallowStudent()])
        )

    def evaluate(self, folder: Path) -> Report:
        job, teacher, given, chosen = self._job, self._teacher, self._given, self._chosen
        exam, soft_labels = given.exam, self._soft_labels()
        rows = TextRows(job.subfolder("lessons") / "evaluated")
        for indices in pieces(exam.indices, exam.shard_rows):
            rows.append(self._answered(exam.data, exam.data.rows[indices], self._exact))
        after = export.write_student(job, teacher, chosen, folder, rows[np.arange(1)])
        before = self._workshop.build(chosen.candidate).model
        models = teacher.model, before.to(teacher.device), after.to(teacher.device)
        examiner = Examiner(job, rows, chosen.candidate.method, given.new_tokens, *models)
        result = reporting.Result(given, teacher, chosen, examiner, folder)
        return reporting.report(job, result, soft_labels, self._searcher.records)

    def _answered(self, data: DataSet, rows: Array, labeller: Labeller) -> Array:
        """With the teacher's answer wherever the user's is absent or not wanted."""
        unanswered = (rows[:, 1] == "") | (self._given.method.answers == "decoded")
        if (asked := unanswered & (rows[:, 0] != "")).any():
            rows[asked, 1] = labeller.answer(data.role, rows[asked])
        return rows

    def _soft_labels(self) -> SoftLabels:
        shards = self._labeller.answers, self._labeller.labels
        cached, rows = sum(each.cached_rows for each in shards), sum(each.rows for each in shards)
        return SoftLabels(
            cached=0 < cached == rows,
            cached_rows=max(each.cached_rows for each in shards),
            precision=self._labeller.precision,
            device=self._teacher.device,
            bytes_per_token=self._labeller.top_k.bytes
            if self._labeller.top_k.temperatures
            else None,
        )

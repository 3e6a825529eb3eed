"""What the pipeline's stages do: for a teacher of rows, for peers, and for a language model."""

from potstill.spec import LANGUAGE_TASKS
from potstill_engine import datasets, teachers
from potstill_engine.courses.base import Course
from potstill_engine.courses.peers import PeerCourse
from potstill_engine.courses.rows import RowCourse
from potstill_engine.job import Job
from potstill_engine.teachers.ensemble import Ensemble


def read(job: Job) -> Course:
    """Refuses whatever cannot work, before any long work."""
    if job.spec.teacher is None:
        return PeerCourse(job)
    teacher = Ensemble(job) if job.spec.teacher.ensemble else teachers.load(job)
    if teacher.task in LANGUAGE_TASKS:
        from potstill_engine.courses.language import LanguageCourse

        return LanguageCourse(job, teacher)
    return RowCourse(job, teacher, datasets.read(job, "transfer_set", teacher.input))

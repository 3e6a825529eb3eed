"""What a job might train."""

from dataclasses import dataclass, replace

from potstill.spec import Spec, StudentSpec, Training
from potstill_engine import methods, students
from potstill_engine.inputs import InputKind
from potstill_engine.job import Job
from potstill_engine.students import Brief


@dataclass(frozen=True)
class Candidate:
    student: StudentSpec
    method: methods.Method
    training: Training


def listed(job: Job, kind: InputKind, setting: methods.Setting) -> list[Candidate]:
    """What the spec names, each combination of a sweep included. Refuses any that cannot work."""
    found: list[Candidate] = []
    for spec in job.spec.variants():
        student = spec.student or kind.student
        if all(student != earlier.student for earlier in found):
            students.check(student, kind.students, kind.teacher, setting.task, job)
        method = methods.build(spec.method or setting.task.default_method, setting)
        found.append(Candidate(student, method, spec.training))
    return found


def ladders(
    spec: Spec, named: list[Candidate], kind: InputKind, brief: Brief
) -> list[list[Candidate]]:
    """Runs of candidates that differ only in size, so that a larger one should do no worse."""
    if spec.sweep:
        by_size = all(path.startswith("student.") and path != "student.name" for path in spec.sweep)
        return [named] if by_size else [[candidate] for candidate in named]
    is_sized = spec.student and spec.student.model_dump(exclude_none=True, exclude={"name"})
    if not spec.goal or is_sized:
        return [named]
    families = [spec.student] if spec.student else kind.families
    sizes = (students.ladder(family, brief) for family in families)
    return [[replace(named[0], student=size) for size in each] for each in sizes if each]

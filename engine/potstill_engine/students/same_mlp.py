"""An `mlp` teacher's own layers, freshly initialised."""

from potstill.spec import MlpStudent, SameStudent, StudentSpec
from potstill_engine.students.base import Brief
from potstill_engine.students.mlp import Mlp
from potstill_engine.teachers.mlp import MlpTeacher


class SameMlp(Mlp):
    @classmethod
    def ladder(cls, spec: StudentSpec, brief: Brief) -> list[StudentSpec]:
        return [spec]

    def __init__(self, spec: SameStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher, MlpTeacher)
        super().__init__(MlpStudent(hidden=brief.teacher.hidden), brief, brief.teacher.activation)
        self.spec = spec

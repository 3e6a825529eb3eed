"""The report: what a job measured on the exported student, and what it chose for the user."""

from typing import Any, Literal

from pydantic import Field

from potstill.evidence import Control, Evidence, Generation, Language, ReportPart, Search


def _if_it_applies() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class Rows(ReportPart):
    transfer: int
    """Rows read from the transfer set, before any split."""
    trained: int
    validation: int
    labelled: int
    """Training rows whose own label was used."""
    synthetic: int
    evaluated: int
    evaluated_from: Literal["eval_set", "transfer_set"]
    skipped: int = 0
    skipped_files: list[str] = Field(default_factory=list)
    """Images that could not be read. At most a thousand are listed."""


class TrainingRecord(ReportPart):
    steps: int
    best_step: int
    """The step whose weights were kept: the lowest loss on the validation rows."""
    resumed_from_step: int
    device: str
    threads: int


class ModelFigures(ReportPart):
    parameters: int
    bytes: int
    latency_ms: float
    """The median time for one row, or for a causal language model to generate one token."""
    rows_per_second: float | None = None
    """In batches, on one thread."""
    runtime: str
    """What ran the model while its latency was measured."""
    accuracy: float | None = None
    """Against the labels of the evaluated rows, where they have any."""
    calibration_error: float | None = _if_it_applies()
    """The mean gap between confidence and accuracy, over 10 bins of confidence."""
    r2: float | None = _if_it_applies()
    perplexity: float | None = _if_it_applies()
    """Of a language model, on the evaluated tokens."""
    tokens_per_second: float | None = _if_it_applies()
    """For one row on one thread: generated, or read by a masked language model."""


class Fidelity(ReportPart):
    agreement: float | None = _if_it_applies()
    """The share of rows on which student and teacher choose the same class, or the same token."""
    agreement_interval: tuple[float, float] | None = _if_it_applies()
    """Wilson's interval, at 95%."""
    kl: float | None = _if_it_applies()
    """KL(teacher‖student) in nats, averaged over rows."""
    r2: float | None = _if_it_applies()
    rmse: float | None = _if_it_applies()
    mae: float | None = _if_it_applies()
    cosine: float | None = _if_it_applies()
    """The mean cosine between the student's embedding and the teacher's."""
    neighbour_recall: float | None = _if_it_applies()
    """The share of a row's 10 nearest rows under the teacher that the student also finds."""
    spread: float | None = _if_it_applies()
    """The variance of the student's directions over the teacher's. Near 0, they have collapsed."""

    @property
    def value(self) -> float:
        """The one figure that a goal is set in: agreement, R² or cosine."""
        return next(x for x in (self.agreement, self.r2, self.cosine) if x is not None)


class Int8(ModelFigures):
    """`student.int8.onnx`."""

    fidelity: Fidelity


class SoftLabels(ReportPart):
    cached: bool
    """Whether every soft label that the student trained on came from an earlier run."""
    cached_rows: int
    precision: str
    device: str = "cpu"
    """Where the teacher ran."""
    bytes_per_token: int | None = _if_it_applies()


class Warning(ReportPart):
    code: str
    message: str


class Report(ReportPart):
    verdict: str = ""
    task: str
    rows: Rows
    training: TrainingRecord
    teacher: ModelFigures
    student: ModelFigures
    fidelity: Fidelity
    int8: Int8 | None = None
    control: Control | None = None
    generations: list[Generation] | None = _if_it_applies()
    language: Language | None = _if_it_applies()
    goal: Search | None = None
    soft_labels: SoftLabels
    seconds: dict[str, float]
    """Time spent in each stage."""
    settings: dict[str, Any]
    """The `student`, `method` and `training` used, with every chosen value filled in."""
    warnings: list[Warning]
    notes: list[str]
    """How to read the figures, and what was assumed about the teacher."""
    provenance: dict[str, Any] = Field(default_factory=dict)
    """The inputs' hashes or commits, and the teacher's licence where it declares one."""
    evidence: Evidence = Evidence()

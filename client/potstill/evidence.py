"""The parts of a report that show where a student is good, where not, and what else was tried."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class ReportPart(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class Group(ReportPart):
    """The evaluated rows of one slice, or those to which the teacher gave one class."""

    name: str
    rows: int
    fidelity: float
    """Agreement, R² or cosine, by task. R² is against the variance of all the rows."""
    teacher_accuracy: float | None = None
    student_accuracy: float | None = None


class Confusion(ReportPart):
    """`counts[i][j]` rows got class i from the teacher and j from the student."""

    classes: list[str]
    """With very many, only those most often confused."""
    counts: list[list[int]]


class Disagreement(ReportPart):
    row: int
    """Its place in its file, counting from 0."""
    shown: str
    """Its values, its text or its file name, shortened."""
    thumbnail: str | None = None
    """A PNG, in base 64."""
    teacher: str
    student: str
    label: str | None = None


class Entropy(ReportPart):
    temperature: float
    nats: float
    """The mean entropy of the soft labels."""


class Alike(ReportPart):
    classes: tuple[str, str]
    share: float
    """Of the teacher's doubt about either class, the mean share that goes to the other."""


class DarkKnowledge(ReportPart):
    entropy: list[Entropy]
    most_nats: float
    """log k, the entropy of k classes that are equally likely."""
    alike: list[Alike]


class Fallback(ReportPart):
    """What sending the rows below a student confidence to the teacher would give."""

    confidence: float
    teacher_share: float
    agreement: float
    agreement_interval: tuple[float, float]


class CurvePoint(ReportPart):
    step: int
    epoch: float
    values: dict[str, float]
    """`train_loss`, `validation_loss` and `validation_fidelity`."""


class Evidence(ReportPart):
    """Groups and disagreements come worst first. What does not apply to the task is empty."""

    classes: list[Group] = []
    slices: list[Group] = []
    confusion: Confusion | None = None
    disagreements: list[Disagreement] = []
    dark_knowledge: DarkKnowledge | None = None
    fallback: list[Fallback] = []
    curve: list[CurvePoint] = []
    """Of the student, on the validation rows."""


class Control(ReportPart):
    """The same student, from the same initial weights, trained on the labels alone."""

    labelled: int
    fidelity: float
    accuracy: float | None = None
    r2: float | None = None


class Generation(ReportPart):
    """One student of `born_again`. The last is the one that ships."""

    number: int
    fidelity: float
    """To the first teacher."""
    accuracy: float | None = None
    r2: float | None = None


class Objective(ReportPart):
    """What the method lowers, in nats for each evaluated token."""

    name: Literal["kl", "cross_entropy", "reverse_kl"]
    before: float
    after: float


class Sample(ReportPart):
    """What each model writes after a prompt, or puts in its gaps."""

    prompt: str
    teacher: str
    student_before: str
    student: str


class Language(ReportPart):
    """Of a language model. "Before" is the student as it started."""

    tokens: int
    """How many were evaluated."""
    perplexity_before: float
    agreement_before: float
    objective: Objective
    trained_tokens: int
    """How many the student read in training, counting each epoch."""
    trained_tokens_per_second: float
    """Over labelling and training together."""
    samples: list[Sample]


class TrialRecord(ReportPart):
    number: int
    """The `trial` of its curves in the job's metrics."""
    settings: dict[str, Any]
    parameters: int
    bytes: int | None = None
    latency_ms: float | None = None
    int8: bool = False
    """Whether it is within `max_bytes` only with 8-bit weights."""
    fidelity: float | None = None
    """Estimated from the validation rows. None if it was never trained."""
    margin: float | None = None
    """By how much `fidelity` must exceed the goal, for the noise in those rows."""
    outcome: Literal["chosen", "finished", "stopped_early", "over_limit"]


class Search(ReportPart):
    met: bool | None
    """Judged on the evaluated rows, which the search never saw. None for a sweep with no goal."""
    wanted: dict[str, float]
    missed: list[str] = []
    """The fields of the goal that the student does not meet."""
    advice: str | None = None
    trials: list[TrialRecord]
    """From the fewest parameters to the most."""
    collapses_at: int | None = None
    """The most parameters at which a trial fell far behind the best."""


def flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by their dotted paths, without those that are not set."""
    found: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            found |= flat(value, f"{prefix}{name}.")
        elif value is not None:
            found[f"{prefix}{name}"] = value
    return found

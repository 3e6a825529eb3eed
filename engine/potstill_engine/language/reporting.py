"""Puts a language model's report together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from potstill.evidence import CurvePoint, Evidence, Language, TrialRecord
from potstill.manifest import WEIGHTS
from potstill.report import Fidelity, ModelFigures, Report, Rows, SoftLabels, Warning
from potstill_engine import cautions, reporting
from potstill_engine.evidence.classes import wilson
from potstill_engine.inputs.text import TextKind
from potstill_engine.job import Job
from potstill_engine.language import product
from potstill_engine.language.examiner import Examiner
from potstill_engine.language.figures import Scores
from potstill_engine.language.model import LanguageModel
from potstill_engine.language.reading import Given
from potstill_engine.search import Outcome, summary
from potstill_engine.teachers.language import LanguageTeacher

_FAR_PERPLEXITY = 1.5
_ENOUGH_TOKENS = 2000


@dataclass(frozen=True)
class Result:
    given: Given
    teacher: LanguageTeacher
    chosen: Outcome[product.FolderProduct]
    examiner: Examiner
    folder: Path


def report(job: Job, result: Result, soft_labels: SoftLabels, records: list[TrialRecord]) -> Report:
    given, teacher, chosen, examiner = result.given, result.teacher, result.chosen, result.examiner
    theirs, before, after = examiner.scores()
    agreement, worth = after.agreement
    trained = int(chosen.trial.learner.tallies["tokens"])
    report = Report(
        task=str(teacher.task),
        rows=Rows(
            transfer=len(given.transfer),
            trained=len(given.parts.train),
            validation=len(given.parts.validation),
            labelled=0,
            synthetic=0,
            evaluated=len(given.exam.indices),
            evaluated_from="eval_set" if job.spec.eval_set else "transfer_set",
        ),
        training=reporting.training(job, chosen.progress),
        teacher=_figures(teacher.model, theirs, teacher.bytes),
        student=_figures(examiner.after, after, (result.folder / WEIGHTS).stat().st_size),
        fidelity=Fidelity(
            agreement=agreement,
            agreement_interval=wilson(agreement, worth),
            kl=after.mean("kl") if examiner.same_tokens else None,
        ),
        language=Language(
            tokens=sum(after.counts),
            perplexity_before=before.perplexity,
            agreement_before=before.agreement[0],
            objective=examiner.objective(before, after),
            trained_tokens=trained,
            trained_tokens_per_second=round(
                trained / (job.seconds["label"] + chosen.progress.seconds), 1
            ),
            samples=examiner.samples(),
        ),
        soft_labels=soft_labels,
        seconds={},
        settings=chosen.trial.settings,
        warnings=[],
        notes=[*reporting.on_rows(given.transfer, given.parts, given.exam), *_notes(examiner)],
        provenance=reporting.provenance(job, teacher),
        evidence=Evidence(curve=[CurvePoint(**point) for point in chosen.progress.curve]),
    )
    if job.spec.goal or job.spec.sweep:
        report.goal = summary.summarise(job.spec.goal, records, report.student, report.fidelity)
    report.warnings = [
        *_warnings(theirs, after, examiner),
        *cautions.about_goal(report),
        *cautions.about_training(chosen.trial, chosen.progress),
        *cautions.about_licence(teacher),
        *cautions.about_eval_set(given.exam, given.transfer, TextKind(teacher)),
        *cautions.about_gain(report),
    ]
    return report


def _figures(model: LanguageModel, scores: Scores, size: int) -> ModelFigures:
    latency, tokeniser = product.latency_ms(model), model.tokeniser
    timed = 1 if tokeniser.causal else min(product.ROW_TOKENS, tokeniser.positions)
    return ModelFigures(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        bytes=size,
        latency_ms=latency,
        runtime="torch",
        perplexity=scores.perplexity,
        tokens_per_second=round(1000 * timed / latency, 1),
    )


def _notes(examiner: Examiner) -> Iterator[str]:
    if examiner.method.answers == "decoded":
        yield "The figures are on the teacher's own answers to the evaluated prompts."
    if not examiner.same_tokens:
        yield (
            "The two models have different tokens, so their perplexities cannot be compared. "
            "Agreement is how often the student predicts the text's next token."
        )


def _warnings(teacher: Scores, student: Scores, examiner: Examiner) -> Iterator[Warning]:
    if examiner.same_tokens and student.perplexity > _FAR_PERPLEXITY * teacher.perplexity:
        yield Warning(
            code="low_fidelity",
            message=f"The student's perplexity is {student.perplexity:.4g} and the teacher's "
            f"{teacher.perplexity:.4g}. Try more text, a `pretrained` student or more `layers`.",
        )
    if sum(student.counts) < _ENOUGH_TOKENS:
        yield Warning(
            code="too_few_rows_to_judge",
            message=f"The figures rest on only {sum(student.counts):,} tokens. "
            "Give an `eval_set` of several thousand.",
        )

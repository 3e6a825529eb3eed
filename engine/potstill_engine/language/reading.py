"""A language job's first stage. Whatever can be refused is refused here, before any long work."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.spec import ShallowStudent, StudentSpec
from potstill_engine import datasets, material, split
from potstill_engine.datasets import DataSet
from potstill_engine.evaluate import Exam
from potstill_engine.job import Job
from potstill_engine.language import methods, rows, students
from potstill_engine.language.methods import TokenMethod
from potstill_engine.rows import fingerprints, pieces
from potstill_engine.search import Candidate
from potstill_engine.teachers.language import LanguageTeacher

SHARD_ROWS = 64
_WINDOW = 256
_NEW_TOKENS = {"quick": 48, "standard": 128, "thorough": 256}
# Each row has many tokens to judge by.
MOST_KEPT_BACK = (32, 128)
# The most that labelling may cost at `quick`, in the teacher's parameters times tokens.
_QUICK_WORK, _LEAST_QUICK_ROWS = 1e13, 192
_BYTES_A_TOKEN = 4.5


@dataclass(frozen=True)
class Given:
    transfer: DataSet
    parts: split.Split
    exam: Exam
    candidates: list[Candidate[TokenMethod]]
    new_tokens: int

    @property
    def method(self) -> TokenMethod:
        """Any one of them, for what all candidates must have alike."""
        return self.candidates[0].method


def read(job: Job, teacher: LanguageTeacher) -> Given:
    spec, training, tokeniser = job.spec, job.spec.training, teacher.tokeniser
    _refuse_inapplicable(job, teacher)
    candidates = _candidates(job, teacher)
    method = candidates[0].method
    window = min(training.max_tokens or _WINDOW, tokeniser.positions)
    window -= tokeniser.library.num_special_tokens_to_add()

    def data_set(role: str, may_shorten: bool) -> DataSet:
        as_prompts = method.answers != "given"
        reader = partial(
            rows.read,
            tokenizer=tokeniser.backend,
            window=window,
            as_prompts=as_prompts,
            may_shorten=may_shorten,
            has_template=bool(tokeniser.library.chat_template),
        )
        data = datasets.read(job, role, teacher.input, reader)
        with job.reading(role):
            for indices in pieces(np.arange(len(data)), 4096):
                _check_rows(some := data.rows[indices], indices, teacher, candidates)
                # All answers to one prompt must stay on one side of the split.
                prompted = some[:, 0] != ""
                data.fingerprints[indices[prompted]] = fingerprints(some[prompted, :1])
        return data

    transfer = data_set("transfer_set", not training.max_tokens)
    with job.reading(transfer.role):
        parts = split.divide(transfer.fingerprints, hold_out=not spec.eval_set, most=MOST_KEPT_BACK)
    new_tokens = training.max_new_tokens or _NEW_TOKENS[training.effort]
    if training.effort == "quick":
        work = teacher.parameters * transfer.rows.row_bytes / _BYTES_A_TOKEN
        parts = material.within(parts, max(_LEAST_QUICK_ROWS, int(_QUICK_WORK / work)))
    exam = Exam(transfer, parts.held_out, None, SHARD_ROWS)
    if spec.eval_set:
        data = data_set("eval_set", False)
        exam = Exam(data, np.arange(len(data)), None, SHARD_ROWS)
    return Given(transfer, parts, exam, candidates, new_tokens)


def _refuse_inapplicable(job: Job, teacher: LanguageTeacher) -> None:
    if job.spec.task not in (None, teacher.task):
        message = f"`task` is {job.spec.task}, but this teacher does {teacher.task}."
        raise InputError("wrong_task", f"{message} Leave `task` out.", "task")
    options = {
        "teacher.labels": job.teacher.labels,
        "teacher.classes": job.teacher.classes,
        "training.synthetic_rows": job.spec.training.synthetic_rows,
        "training.max_new_tokens": not teacher.tokeniser.causal
        and job.spec.training.max_new_tokens,
    }
    for path in filter(options.get, options):
        raise InputError("inapplicable", f"`{path}` does not apply to {teacher.task}.", path)


def _candidates(job: Job, teacher: LanguageTeacher) -> list[Candidate[TokenMethod]]:
    found, same_tokens = [], dict[StudentSpec, bool]()
    for spec in job.spec.variants():
        method = methods.build(spec.method, causal=teacher.tokeniser.causal)
        student = spec.student or ShallowStudent()
        if method.spec.name == "distilbert" and student.name != "shallow":
            message = "`distilbert` trains a `shallow` student. Leave `student` out."
            raise InputError("wrong_student", message, "student.name")
        if student.name not in ("shallow", "pretrained") or student not in same_tokens:
            tokeniser = students.build(student, teacher.model, job).model.tokeniser
            same_tokens[student] = tokeniser is teacher.tokeniser
        if method.needs_same_tokens and not same_tokens[student]:
            message = f"`{method.spec.name}` compares token by token, and the student has another"
            raise InputError(
                "wrong_method", f"{message} vocabulary. Use `sequence`.", "method.name"
            )
        found.append(Candidate(student, method, spec.training))
    if len({candidate.method.answers for candidate in found}) > 1:
        message = "These methods train on different answers, so they need a job each."
        raise InputError("wrong_method", message, "sweep")
    return found


def _check_rows(
    some: Array, indices: Array, teacher: LanguageTeacher, candidates: list[Candidate[TokenMethod]]
) -> None:
    prompted = some[:, 0] != ""
    if prompted.any() and not teacher.tokeniser.causal:
        message = "These are prompts, and a masked language model reads plain text. Name its column"
        raise InputError("wrong_shape", f"{message} in `input`.", "input")
    for row in some[prompted]:
        if teacher.tokeniser.library.chat_template:
            teacher.tokeniser.prompt(row)  # A template may refuse a role, or an order of turns.
    unanswered = indices[some[:, 1] == ""]
    if len(unanswered) and any(each.method.spec.name == "labels_only" for each in candidates):
        message = f"Row {unanswered[0]} (counting from 0) has no answer, which `labels_only` needs."
        raise InputError("no_labels", message)

"""A smaller language model: some of the teacher's layers, or one that is already trained."""

from math import ceil

import numpy as np

from potstill.errors import InputError
from potstill.spec import Effort, PretrainedStudent, ShallowStudent, StudentSpec
from potstill_engine.job import Job
from potstill_engine.language import model
from potstill_engine.language.model import LanguageModel
from potstill_engine.learner import Trainable
from potstill_engine.pretrained import folders, hugging_face
from potstill_engine.recipe import Recipe

_EPOCHS = {"quick": 1, "standard": 3, "thorough": 8}
# A small text gets more epochs, up to three times as many, to reach these.
_LEAST_STEPS = {"quick": 20, "standard": 100, "thorough": 400}
# A batch is this share of the tokens, within these bounds.
_BATCH_SHARE, _BATCH_TOKENS = 1 / 400, (1024, 32_768)
# The peak rate, times the model's width. A thinned teacher has further to go.
_RATES = {"pretrained": 0.08, "shallow": 0.2}


class LanguageStudent(Trainable):
    rows = tokens = 1
    """In an epoch. Set before its recipe is asked for."""

    def __init__(self, spec: StudentSpec, language_model: LanguageModel) -> None:
        super().__init__()
        self.spec = spec
        self.model = language_model.requires_grad_(True)
        # They are half of a small model, and few of their rows would get a gradient.
        transformer = language_model.transformer
        for frozen in (transformer.get_input_embeddings(), transformer.get_output_embeddings()):
            frozen.requires_grad_(False)

    def train(self, mode: bool = True) -> LanguageStudent:
        """Never with dropout, as for other transformers."""
        return super().train(False)

    def recipe(self, effort: Effort) -> Recipe:
        batch_tokens = np.clip(_BATCH_SHARE * self.tokens, *_BATCH_TOKENS)
        batch_rows = int(
            np.clip(round(batch_tokens * self.rows / self.tokens), 1, ceil(self.rows / 4))
        )
        steps = _EPOCHS[effort] * ceil(self.rows / batch_rows)
        return Recipe(
            steps=int(np.clip(_LEAST_STEPS[effort], steps, 3 * steps)),
            batch_size=batch_rows,
            learning_rate=min(
                3e-3, _RATES[self.spec.name] / self.model.transformer.config.hidden_size
            ),
            bf16=True,
            clip=1,
            starts_fitted=True,
        )


def build(spec: StudentSpec, teacher: LanguageModel, job: Job) -> LanguageStudent:
    if isinstance(spec, ShallowStudent):
        return _shallow(spec, teacher)
    if isinstance(spec, PretrainedStudent) and (spec.file or spec.hub):
        return _pretrained(spec, teacher, job)
    message = "A language model's student is `shallow`, or `pretrained` with its `hub` or `file`."
    raise InputError("wrong_student", message, "student.name")


def _shallow(spec: ShallowStudent, teacher: LanguageModel) -> LanguageStudent:
    """Evenly spaced layers, with the last, which is what the head can read."""
    depth = teacher.transformer.config.num_hidden_layers
    count = spec.layers or max(1, depth // 2)
    if count > depth:
        raise InputError("wrong_student", f"The teacher has only {depth} layers.", "student.layers")
    kept = np.linspace(0, depth - 1, count).round().astype(int).tolist()
    thinned = hugging_face.with_layers(teacher.transformer, kept, {})
    return LanguageStudent(ShallowStudent(layers=count), LanguageModel(thinned, teacher.tokeniser))


def _pretrained(spec: PretrainedStudent, teacher: LanguageModel, job: Job) -> LanguageStudent:
    theirs = teacher.tokeniser
    with folders.student(job, spec, "") as (folder, pinned):
        own = model.load(folder, job.order.limits, theirs.positions, causal=theirs.causal)
        if own.tokeniser.backend.get_vocab() != theirs.backend.get_vocab():
            return LanguageStudent(pinned, own)
        if own.tokeniser.positions < theirs.positions:
            message = (
                f"It takes {own.tokeniser.positions} tokens. Set `training.max_tokens` to that."
            )
            raise InputError("wrong_student", message)
    # With the teacher's chat template and stop tokens, so that both read the very same rows.
    return LanguageStudent(pinned, LanguageModel(own.transformer, theirs))

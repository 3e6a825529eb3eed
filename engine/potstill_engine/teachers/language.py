"""Hugging Face language models, causal and masked."""

from collections.abc import Callable
from typing import Any

from potstill.readers.data_file import Array
from potstill.spec import TaskName
from potstill_engine.job import Job
from potstill_engine.language import model
from potstill_engine.language.head import Head
from potstill_engine.precision import Precision
from potstill_engine.pretrained import tokenizers
from potstill_engine.pretrained.folders import Folder
from potstill_engine.teachers import eight_bits, sixteen_bits
from potstill_engine.teachers.base import Teacher

# Over half of what int8 would cost a language model is lost in these, and in its head. The head
# runs apart from the model, so it is never measured, and so never converted.
_NARROWING = ("down_proj", "mlp.c_proj", "dense_4h_to_h")


class LanguageTeacher(Teacher):
    """It answers for each token, not for each row, so its course runs `model` itself."""

    def __init__(self, folder: Folder, task: TaskName, job: Job) -> None:
        self.task, self.device = task, job.order.device
        most_tokens, causal = job.spec.training.max_tokens, task == "causal_lm"
        self.model = model.load(folder, job.order.limits, most_tokens, causal=causal)
        self.model.requires_grad_(False).to(self.device)
        self.tokeniser = tokeniser = self.model.tokeniser
        config = self.model.transformer.config
        self.input = tokenizers.describe(tokeniser.library, config, tokeniser.positions)
        self.parameters = sum(parameter.numel() for parameter in self.model.parameters())
        self.fast = eight_bits.or_bf16(self.model, job.spec.training, self.device)
        self.sizes: eight_bits.Sizes = {}

    def at(self, precision: Precision) -> tuple[model.LanguageModel, Head]:
        whole: Any = self.model.transformer
        if precision == "int8":
            whole = eight_bits.converted(whole, self.sizes, _NARROWING)
        elif precision == "bf16":
            whole = sixteen_bits.converted(whole)
        return model.LanguageModel(whole, self.tokeniser), self.model.head(bf16=precision == "bf16")

    def run(self, rows: Array) -> Array:
        raise NotImplementedError

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        raise NotImplementedError

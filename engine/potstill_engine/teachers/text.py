"""Hugging Face sequence classifiers and sentence encoders."""

import numpy as np
from torch import Tensor, nn

from potstill.errors import InputError
from potstill.inputs import TextInput
from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.pretrained import hugging_face, pooling, text
from potstill_engine.pretrained.folders import Folder
from potstill_engine.rows import pieces
from potstill_engine.teachers import eight_bits
from potstill_engine.teachers.module import ModuleTeacher

_TOKENS_A_BATCH = 1024


class TextTeacher(ModuleTeacher):
    input: TextInput

    def __init__(self, folder: Folder, job: Job) -> None:
        classifies = folder.architecture().endswith("ForSequenceClassification")
        if classifies:
            self.loaded = text.classifier(folder, job.order.limits)
        elif folder.has(pooling.MODULES) or job.spec.task == "embedding":
            self.loaded, self.task = text.encoder(folder, job.order.limits), "embedding"
        else:
            raise InputError(
                "unsupported_teacher",
                f"This is a {folder.architecture() or 'bare model'}, not a sequence "
                "classifier, a language model or a sentence-transformers model. To copy the mean "
                "of its token vectors, set `task` to embedding.",
            )
        super().__init__(self.loaded.model, job)
        self.fast = eight_bits.or_bf16(self.module, job.spec.training, self.device)
        self.input = self.loaded.input
        transformer = self.loaded.model.transformer
        self.token_vectors = transformer.get_input_embeddings().weight.detach()
        self.work = self.parameters - self.token_vectors.numel()
        if classifies:
            config = transformer.config
            self.class_names = hugging_face.class_names(config)
            self.multi_label = config.problem_type == "multi_label_classification"
            if config.problem_type == "regression":
                self.task, self.class_names = "regression", None
            elif self.class_names and not self.multi_label:
                self.task = "classification"

    def trimmed(self, module: nn.Module) -> nn.Module:
        assert isinstance(module, text.TextModel)
        module.trim()
        return module

    def pass_through(self, rows: Array) -> Tensor | None:
        return super().pass_through(self.loaded.prompt + rows)

    def _run(self, rows: Array, *, fast: bool) -> Array:
        return super()._run(self.loaded.prompt + rows, fast=fast)

    def run_tokens(self, ids: Array, *, fast: bool) -> Array:
        # Any word gives the special tokens that stand around a text.
        frame = self.input.tokenizer.encode("a")
        place = frame.special_tokens_mask.index(0)
        kept = [
            at for at, special in enumerate(frame.special_tokens_mask) if special or at == place
        ]
        outputs = []
        for some in pieces(ids, self._scale * _TOKENS_A_BATCH):
            tokens = np.tile(np.array(frame.ids)[kept], (len(some), 1))
            tokens[:, place] = some
            feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
            outputs.append(self.answer(feed, fast=fast))
        return np.concatenate(outputs)

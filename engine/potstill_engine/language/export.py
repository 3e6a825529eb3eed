"""Writes a language model's files, and loads them again."""

from pathlib import Path

import torch

from potstill.manifest import MANIFEST, MODEL, Manifest
from potstill.readers.data_file import Array
from potstill.runtime import open_session
from potstill_engine import reporting
from potstill_engine.export import check_same
from potstill_engine.job import Job
from potstill_engine.language import model, tokens
from potstill_engine.language.product import FolderProduct
from potstill_engine.pretrained import tokenizers
from potstill_engine.pretrained.folders import Folder
from potstill_engine.search import Outcome
from potstill_engine.teachers.language import LanguageTeacher

_CHECKED_TOKENS = 32


@torch.no_grad()
def write_student(
    job: Job, teacher: LanguageTeacher, chosen: Outcome[FolderProduct], folder: Path, sample: Array
) -> model.LanguageModel:
    """Returns the student as it loads from `folder`, once it has matched the trained one."""
    trained, settings = chosen.product.student.model, chosen.trial.settings
    tokeniser, config = trained.tokeniser, trained.transformer.config
    chosen.product.write(folder)
    taken = tokenizers.describe(tokeniser.library, config, tokeniser.positions)
    taken.inputs = ["input_ids", "attention_mask"]
    manifest = Manifest(
        task="causal_lm" if tokeniser.causal else "masked_lm",
        architecture=settings["student"] | {"model_type": config.model_type},
        preprocessing=taken,
        labels=None,
        provenance=reporting.provenance(job, teacher) | {"settings": settings},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")

    shipped = model.load(
        Folder(folder), job.order.limits, tokeniser.positions, causal=tokeniser.causal
    )
    theirs, ours = (
        each.inputs(tokens.padded(each.tokeniser.encode(sample))[:, :_CHECKED_TOKENS])
        for each in (shipped, trained)
    )
    expected = trained.transformer(**ours)[0].numpy()
    check_same(shipped.transformer(**theirs)[0].numpy(), expected)
    if not tokeniser.causal:
        session = open_session((folder / MODEL).read_bytes(), threads=1)
        check_same(session.run(None, {name: x.numpy() for name, x in theirs.items()})[0], expected)
    return shipped

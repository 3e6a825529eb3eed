"""Kim and Rush 2016, "Sequence-Level Knowledge Distillation", section 3.2.

The paper decodes with a beam of 5. Here the teacher decodes greedily.
"""

from potstill_engine.language.methods.labels_only import LabelsOnly


class Sequence(LabelsOnly):
    """Only text passes from the teacher, so the student may have another tokenizer."""

    answers = "decoded"

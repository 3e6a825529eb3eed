from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from potstill.inputs import Input
from potstill.readers.data_file import Array
from potstill.spec import TaskName
from potstill_engine.precision import Precision

WITH_LAYERS = (
    "Send the teacher as a state dict with `architecture`, or as a Hugging Face, timm or "
    "sentence-transformers folder or hub name. ONNX files and ensembles have no layers to read."
)


class Teacher(ABC):
    """A frozen model. It is never an `nn.Module`, so nothing can put it into training mode."""

    input: Input
    """What the data must be."""
    parameters: int
    bytes: int = 0
    task: TaskName | None = None
    """Set only if the teacher's file says so, as is `class_names`."""
    class_names: list[str] | None = None
    outputs_logits = False
    """Whether the outputs are known to be logits, whatever their values look like."""
    multi_label = False
    commit: str | None = None
    """Of a model from the hub."""
    pinned: dict[str, object] | None = None
    """What names it exactly, for the report's settings."""
    licence: str | None = None
    device = "cpu"
    fast: Precision | None = None
    """What `run_fast` runs in, where this hardware has something faster than fp32."""
    sample_rows = 64
    """How many rows to try it on before the job starts."""
    token_vectors: Tensor | None = None
    """The input embeddings of a teacher that can `run_tokens`."""
    work: int = 0
    """For text, about how many multiplications a token costs."""

    @abstractmethod
    def run(self, rows: Array) -> Array:
        """The raw outputs, with shape (rows, columns)."""

    @abstractmethod
    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        """The teacher as it would be served on one CPU thread, and the name of that runtime."""

    def check(self, rows: Array) -> Array:
        """Run some of the user's rows, and refuse a teacher that cannot be copied."""
        return self.run(rows)

    def run_fast(self, rows: Array) -> Array:
        raise NotImplementedError

    def run_tokens(self, ids: Array, *, fast: bool) -> Array:
        """The raw outputs for texts of one token each."""
        raise NotImplementedError

    def named_layers(self) -> dict[str, nn.Module]:
        """Those whose activations can be read, if its format has any."""
        return {}

    def pass_through(self, rows: Array) -> Tensor | None:
        """Run `named_layers` once on all these rows. For text, returns which tokens are real."""
        raise NotImplementedError

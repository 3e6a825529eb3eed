"""What an ONNX file says about itself, and whether it is safe to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, numpy_helper

from potstill.errors import InputError
from potstill.spec import TaskName

_STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_USUAL_OUTPUTS = ("logits", "probabilities", "output_probability", "probs", "scores")
_RESHAPING = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}


class OnnxFile:
    def __init__(self, path: Path, root: Path | None) -> None:
        """`root` is the unpacked archive that `path` came in, if it came in one."""
        try:
            # Mapped, since reading would hold a forest's hundreds of megabytes once more.
            self.model = onnx.ModelProto.FromString(np.memmap(path, mode="r").data)
        except DecodeError, ValueError:  # An empty file cannot be mapped.
            self.model = onnx.ModelProto()
        if not (self.model.graph.node and self.model.opset_import):
            raise InputError(
                "unsupported_teacher",
                "This is not ONNX, safetensors or a PyTorch state dict, or it is truncated. "
                "A joblib or other pickled model must first be exported to ONNX.",
            )
        self.graph = self.model.graph
        parts = list(_walk(self.model))
        self._nodes = [part for part in parts if isinstance(part, NodeProto)]
        self._tensors = [part for part in parts if isinstance(part, TensorProto)]
        self._check_domains()
        self._check_external_data(path.parent, root)
        self._makers = {name: node for node in self.graph.node for name in node.output}
        self._has_subgraphs = len(self._nodes) > len(self.graph.node)  # They read any outer name.

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        weights = {tensor.name for tensor in self.graph.initializer}
        return [value for value in self.graph.input if value.name not in weights]

    def parameters(self) -> int:
        """Stored weights, which for trees are the thresholds and the values in the leaves."""
        indexing = (TensorProto.INT64, TensorProto.STRING, TensorProto.BOOL)
        weights = (t for t in self._tensors if t.data_type not in indexing and t.dims)
        return sum(prod(tensor.dims) for tensor in weights) + sum(
            len(attribute.floats)
            for node in self._nodes
            for attribute in node.attribute
            if attribute.name != "nodes_hitrates"
        )

    def choose_output(self, wanted: str | None) -> str:
        """The name of the tensor that holds the scores."""
        scores: dict[str, str] = {}
        for output in self.graph.output:
            maker = self._maker(output.name)
            if maker is not None and maker.op_type == "ZipMap":
                scores[output.name] = maker.input[0]
            elif output.type.tensor_type.elem_type in _FLOATS:
                scores[output.name] = output.name
        if not scores:
            raise InputError(
                "no_scores",
                "The model outputs no logits, probabilities or values. Export it with its scores.",
            )
        usual = [name for name in _USUAL_OUTPUTS if name in scores]
        name = wanted or (next(iter(scores)) if len(scores) == 1 else next(iter(usual), None))
        if name not in scores:
            message = f"Set `teacher.output` to the output to copy: {', '.join(scores)}."
            raise InputError("ambiguous_output", message, "output")
        return scores[name]

    def label_output(self) -> str | None:
        """A classifier's own choice of class, unless it can only be the highest of its scores."""
        kinds = (TensorProto.INT64, TensorProto.STRING)
        names = [out.name for out in self.graph.output if out.type.tensor_type.elem_type in kinds]
        if len(names) != 1 or self.last_operator(names[0]) == "TreeEnsembleClassifier":
            return None
        return names[0] if self.class_names() else None

    def excerpt(self, names: list[str]) -> onnx.ModelProto:
        """A model with the same inputs, whose outputs are the inner tensors `names`."""
        nodes = self.upstream(*names)
        read = {name for node in nodes for name in node.input}
        copies = [
            onnx.helper.make_node("Identity", [name], [f"potstill/{at}"])
            for at, name in enumerate(names)
        ]
        graph = onnx.helper.make_graph(
            nodes + copies,
            "excerpt",
            self.inputs,
            [onnx.ValueInfoProto(name=copy.output[0]) for copy in copies],
            [t for t in self.graph.initializer if t.name in read or self._has_subgraphs],
        )
        for value in graph.input:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        model = self.model
        return onnx.ModelProto(
            graph=graph,
            ir_version=model.ir_version,
            opset_import=model.opset_import,
            functions=model.functions,
        )

    def keep_only(self, outputs: list[str]) -> None:
        """Make these the outputs, and drop the nodes that they do not need."""
        needed = {id(node) for node in self.upstream(*outputs)}
        for index in reversed(range(len(self.graph.node))):
            node = self._makers[self.graph.node[index].output[0]]
            if id(node) not in needed and not self._has_subgraphs:
                del self.graph.node[index]
        del self.graph.output[:]
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)

    def task(self, output: str) -> TaskName | None:
        for node in self.upstream(output):
            if node.op_type.endswith("Classifier"):
                return "classification"
        last = self.last_operator(output)
        if last in ("Softmax", "LogSoftmax") or self.class_names():
            return "classification"
        return "regression" if last.endswith("Regressor") else None

    def last_operator(self, output: str) -> str:
        maker = self._maker(output)
        return "" if maker is None else maker.op_type

    def class_names(self) -> list[str] | None:
        """From the node nearest the outputs that lists them: inner classifiers may have others."""
        constants = {tensor.name: tensor for tensor in self.graph.initializer}
        for node in reversed(self._nodes):
            names: list[Any] = []
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels_"):
                    names += [*attribute.strings, *attribute.ints]
            looks_up = node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants
            if looks_up and self.last_operator(node.input[1]) == "ArgMax":
                names = numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()
            if names:
                return [
                    n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names
                ]
        return None

    def _maker(self, name: str) -> NodeProto | None:
        """The node that computes `name`, looking through those that only reshape it."""
        node = self._makers.get(name)
        for _ in self._makers:  # Bounded, because a malformed graph may hold a cycle.
            if node is None or node.op_type not in _RESHAPING or not node.input:
                break
            node = self._makers.get(node.input[0])
        return node

    def upstream(self, *names: str) -> list[NodeProto]:
        """The nodes that these tensors are computed by."""
        found: dict[int, NodeProto] = {}
        waiting = list(names)
        while waiting:
            node = self._makers.get(waiting.pop())
            if node is not None and id(node) not in found:
                found[id(node)] = node
                waiting += filter(None, node.input)
        return list(found.values())

    def _check_domains(self) -> None:
        allowed = _STANDARD_DOMAINS | {function.domain for function in self.model.functions}
        for node in self._nodes:
            # Protobuf gives bytes for a name that is not valid UTF-8.
            if node.domain not in allowed or not node.output or not isinstance(node.op_type, str):
                raise InputError(
                    "unsupported_operator",
                    f"The operator {node.op_type} of domain {node.domain!r} is not standard ONNX. "
                    "Export the model without custom operators or runtime optimisations.",
                )

    def _check_external_data(self, folder: Path, root: Path | None) -> None:
        for tensor in self._tensors:
            for location in (e.value for e in tensor.external_data if e.key == "location"):
                path = (folder / str(location).replace("\0", "")).resolve()
                if not (root and path.is_relative_to(root.resolve()) and path.is_file()):
                    raise InputError(
                        "missing_weights",
                        f"The model keeps its weights in {location!r}, which was not sent with it. "
                        "Upload both in one zip, or export with `external_data=False`.",
                    )


@contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = str(error).rpartition(" : ")[2][-500:].strip()
        raise InputError("teacher_failed", f"ONNX Runtime {what}: {reason}") from error


def _walk(message: Any) -> Iterator[Any]:
    """Every part of a model, those in subgraphs, functions and attributes included."""
    yield message
    if isinstance(message, TensorProto | onnx.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _walk(part)

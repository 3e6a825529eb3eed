"""Writes small ONNX graphs directly, which takes a millisecond where an exporter takes seconds."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from potstill.inputs import ArrayInput

# Old enough for any runtime since 2022.
_OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="student")

    def input(self, name: str, dtype: Any, shape: list[int | None]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return name

    def float_rows(self, source: ArrayInput) -> str:
        """Declare `source` as an input, and return it as float32 with one axis for each row."""
        value = self.input(source.name, source.dtype, source.shape)
        if source.dtype != "float32":
            value = self.op("Cast", value, to=TensorProto.FLOAT)
        return value if len(source.shape) == 1 else self.op("Flatten", value)

    def constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        name = f"potstill/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and return its output's name. An input that is not a name is a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"potstill/{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def side_by_side(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.op("Concat", *matrices, axis=1)

    def column(self, matrix: str, at: int, width: int) -> str:
        return matrix if width == 1 else self.op("Gather", matrix, [at], axis=1)

    def finish(self, value: str, name: str, width: int | None) -> bytes:
        """The serialised model, with `value`, the last node's result, as its output `name`."""
        if name in (source.name for source in self._graph.input):
            name = f"student_{name}"
        assert self._graph.node[-1].output[0] == value
        self._graph.node[-1].output[0] = name
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        self._graph.output.append(output)
        domains = sorted({node.domain for node in self._graph.node})
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            ir_version=_IR_VERSION,
            producer_name="potstill",
        )
        serialised: bytes = model.SerializeToString()
        return serialised

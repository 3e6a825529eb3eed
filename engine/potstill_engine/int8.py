"""Stores a model's weights in 8 bits, with a scale for each row.

A runtime multiplies them out once, as it loads the file. So the file is a quarter of the size and
just as fast, and a row's output does not depend on its batch, as it does when activations are
quantised too.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from potstill.readers.data_file import Array

_LEAST_WEIGHTS = 256
_MOST_SIZE = 0.8
_WEIGHTED = {"Conv", "Gather", "Gemm", "MatMul", "Transpose"}


def quantised(content: bytes) -> bytes | None:
    """The smaller model, or None if it would not be much smaller."""
    model = onnx.load_from_string(content)
    graph = model.graph
    # Thresholds and scaling constants must stay exact.
    exact = {name for node in graph.node if node.op_type not in _WEIGHTED for name in node.input}
    nodes, scales = [], []
    for tensor in graph.initializer:
        is_matrix = tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1
        if not is_matrix or np.prod(tensor.dims) < _LEAST_WEIGHTS or tensor.name in exact:
            continue
        name = tensor.name
        steps, factors = _rounded(numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(steps, f"{name}/int8"))
        value = f"{name}/cast"
        nodes.append(helper.make_node("Cast", [tensor.name], [value], to=TensorProto.FLOAT))
        for number, factor in enumerate(factors, 1):
            scales.append(numpy_helper.from_array(factor, f"{name}/scale_{number}"))
            product = name if number == len(factors) else f"{name}/scaled"
            nodes.append(helper.make_node("Mul", [value, scales[-1].name], [product]))
            value = product
    graph.initializer.extend(scales)
    nodes += graph.node
    del graph.node[:]
    graph.node.extend(nodes)
    smaller: bytes = model.SerializeToString()
    return smaller if len(smaller) <= _MOST_SIZE * len(content) else None


def _rounded(weights: Array) -> tuple[Array, list[Array]]:
    """Whole steps, and what to multiply them by.

    Columns have a scale too where the matrix is wide enough to pay for one: a first layer has the
    units of its inputs folded in.
    """
    factors = []
    by_column = weights.ndim == 2 and len(weights) >= 16
    for axes in [(0,)] * by_column + [tuple(range(1, weights.ndim))]:
        largest = np.abs(weights).max(axis=axes, keepdims=True)
        factors.append(np.where(largest > 0, largest, 1).astype(np.float32))
        weights = weights / factors[-1]
    factors[-1] /= 127
    return np.round(weights * 127).astype(np.int8), factors

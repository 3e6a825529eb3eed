"""A fitted scikit-learn model or pipeline as ONNX."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas
from onnx import helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from potstill.convert import check, columns, exact_steps
from potstill.errors import InputError
from potstill.readers.data_file import Array

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_ADVICE = (
    "Replace that step, or apply it to the data beforehand. For XGBoost and LightGBM, use the "
    "`onnxmltools` package."
)
_TENSOR_TYPES = {"f": FloatTensorType, "O": StringTensorType}


def from_scikit_learn(model: Any, path: Path, example: Any = None) -> check.Check:
    """Write `model` to `path`, and check it on `example`: a file, DataFrame or array.

    A model that was fitted on a DataFrame takes one input for each column that it uses, under
    that column's name. Missing values are NaN, or the empty string in a column of text.
    """
    model = getattr(model, "best_estimator_", model)
    described = columns.of(model)
    if not (is_classifier(model) or is_regressor(model)):
        message = f"This {type(model).__name__} is neither a classifier nor a regressor."
        raise InputError("unsupported_teacher", message)
    named = hasattr(model, "feature_names_in_")
    table = columns.table(described, example, named=named)
    methods = ["predict_proba", "decision_function"] if is_classifier(model) else []
    method = next((name for name in methods if hasattr(model, name)), "predict")
    with check.refusing("The model does not run on the example rows"):
        expected = getattr(model, method)(table if named else table.to_numpy())

    feed = {column.name: _fed(column, table[column.name]) for column in described}
    is_mixed = len({values.dtype for values in feed.values()}) > 1
    as_one = {"input": np.hstack(list(feed.values()))}
    apart = is_mixed or (named and isinstance(_end_step(model, 0), ColumnTransformer))
    with check.refusing("The model has a step that cannot be converted to ONNX", _ADVICE):
        converted = _convert(_with_blank_text(model, described), feed if apart else as_one)
    if named or is_mixed:
        _take_columns(converted.graph, feed, apart=apart)
        feed = {value.name: feed[value.name] for value in converted.graph.input}
    else:
        feed = as_one
    converted.graph.name = "teacher"  # Not a random one, so that an upload is recognised again.
    onnx.save(converted, path, "protobuf")

    has_trees = any(node.op_type.startswith("TreeEnsemble") for node in converted.graph.node)
    output = converted.graph.output[-1].name
    return check.compare(path, feed, output, expected, has_trees=has_trees)


def _fed(column: columns.Column, cells: Any) -> Array:
    """A column as the ONNX model takes it."""
    values: Array = cells.to_numpy()[:, None]
    if column.is_text:
        return np.where(pandas.isna(values), "", values)
    return values.astype(np.float32)


def _end_step(model: Any, end: int) -> Any:
    return _end_step(model[end], end) if isinstance(model, Pipeline) else model


def _with_blank_text(model: Any, described: Sequence[columns.Column]) -> Any:
    """A copy in which missing text is the empty string, since ONNX strings have no NaN."""
    model = copy.deepcopy(model)
    texts = {column.name for column in described if column.is_text}
    for step, taken in columns.first_steps(model, [column.name for column in described]):
        if isinstance(step, SimpleImputer) and texts.issuperset(taken):
            step.missing_values = "" if pandas.isna(step.missing_values) else step.missing_values
        for name, categories in zip(taken, getattr(step, "categories_", ()), strict=False):
            if name in texts:
                categories[pandas.isna(categories)] = ""
    return model


def _convert(model: Any, feed: dict[str, Array]) -> onnx.ModelProto:
    inputs = [
        (name, _TENSOR_TYPES[values.dtype.kind]([None, values.shape[1]]))
        for name, values in feed.items()
    ]
    last = _end_step(model, -1)
    # Plain scores, not a dictionary for each row. `LinearSVC` has no such choice.
    options = {"zipmap": False} if is_classifier(last) and not isinstance(last, LinearSVC) else {}
    converted: onnx.ModelProto = convert_sklearn(
        model,
        initial_types=inputs,
        options={id(last): options},
        target_opset=_OPSETS,
        custom_conversion_functions=exact_steps.CONVERTERS,
    )
    exact_steps.repair(converted.graph, last)
    return converted


def _take_columns(graph: onnx.GraphProto, feed: dict[str, Array], *, apart: bool) -> None:
    """Give the graph one input for each column that it reads, under the column's exact name."""
    old = [copy.deepcopy(value) for value in graph.input]
    del graph.input[:]
    # The converter's own names lose spaces and hyphens, and may clash with a column's.
    inner = {name for node in graph.node for name in (*node.input, *node.output)}
    moved = {name: f"potstill/{name}" for name in inner & feed.keys()}
    sources = dict(zip((value.name for value in old), feed, strict=True)) if apart else {}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [sources.get(name) or moved.get(name, name) for name in names]
    for value in (*graph.initializer, *graph.value_info, *graph.output):
        value.name = moved.get(value.name, value.name)
    if not apart:
        joined = moved.get(old[0].name, old[0].name)
        graph.node.insert(0, helper.make_node("Concat", list(feed), [joined], axis=1))
    read = {name for node in graph.node for name in node.input}
    for name, values in feed.items():
        if name in read:
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, ["batch", 1]))

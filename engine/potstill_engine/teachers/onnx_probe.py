"""What a table model takes in each column, found by running parts of it on made-up rows.

Exporters shuffle columns through many kinds of node. Running those nodes follows a column to the
encoders and trees that read it, with no need to know what each kind does.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from potstill.errors import InputError
from potstill.inputs.table import STRING, Feature, TableInput, TensorInput
from potstill.readers.data_file import Array
from potstill_engine.teachers.onnx_file import OnnxFile, refusing
from potstill_engine.teachers.onnx_trees import Ensemble

_ENCODERS = {"CategoryMapper", "LabelEncoder", "OneHotEncoder"}
_KEYS = ("cats_", "classes_", "keys_")
_FREE_TEXT = {
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "TfIdfVectorizer",
}
_SUBGRAPHS = {"If", "Loop", "Scan"}
_FIRST_MARK = 1_000_003
_MAX_COLUMNS = 1_000_000
# Probing columns one at a time costs the square of their number.
_MAX_PROBED_COLUMNS = 2048


class Probe:
    def __init__(
        self,
        file: OnnxFile,
        nodes: list[NodeProto],
        ensembles: list[Ensemble],
        load: Callable[[onnx.ModelProto], Any],
    ) -> None:
        """`nodes` are those that compute the scores, and `load` gives a model's session."""
        self._file = file
        self._nodes = nodes
        self._ensembles = ensembles
        self._load = load
        self._operators = {node.op_type for node in nodes}

    def is_table(self) -> bool:
        """One tensor of numbers is a table only if the model treats its columns as one does."""
        tensors = self._tensors()
        widths = [tensor.width for tensor in tensors]
        if any(len(t.shape) > 1 for t in tensors) or min(widths) < 1 or sum(widths) > _MAX_COLUMNS:
            return False
        tabular = self._ensembles or self._operators & {*_ENCODERS, "Imputer"}
        return bool(tabular) or len(tensors) > 1 or tensors[0].dtype == STRING

    def table(self) -> TableInput:
        if self._operators & _FREE_TEXT:
            raise _not_categories()
        tensors = self._tensors()
        dtypes = [tensor.dtype for tensor in tensors for _ in range(tensor.width)]
        features = []
        for dtype, keys in zip(dtypes, self._keys(tensors), strict=True):
            if dtype == STRING:
                features.append(Feature(dtype=dtype, categories=sorted(map(str, keys))))
            else:
                codes = np.array(sorted(keys), np.float64)
                features.append(Feature(dtype=dtype, codes=codes[np.isfinite(codes)].tolist()))
        self._check_strings(tensors, features)
        is_named = len(tensors) == len(features) > 1
        columns = [tensor.name for tensor in tensors] if is_named else None
        return TableInput(tensors=tensors, features=features, columns=columns)

    def find_tolerances(self, table: TableInput, run: Callable[[Array], Array]) -> None:
        """Note in `table` which columns may hold a missing value or an unknown category."""

        def answers(columns: list[int], value: float) -> bool:
            row = _plain_row(table)
            row[0, columns] = value
            try:
                return bool(np.isfinite(run(row)).all()) and not self._misroutes(table, row)
            except InputError:
                return False

        floats = [at for at, each in enumerate(table.features) if each.dtype.startswith("float")]
        if floats and not answers(floats, np.nan):
            floats = [at for at in floats[:_MAX_PROBED_COLUMNS] if answers([at], np.nan)]
        for at in floats:
            table.features[at].takes_missing = True
        for at, feature in enumerate(table.features):
            if feature.categories or feature.codes:
                unknown = max(feature.codes) + 1 if feature.codes else len(feature.categories)
                feature.takes_unknown = answers([at], unknown)

    def splits(self, table: TableInput, column: int, values: Array) -> Array:
        counts = np.zeros(len(values) - 1)
        if self._ensembles and table.width <= _MAX_PROBED_COLUMNS:
            rows = _plain_row(table).repeat(len(values), axis=0)
            rows[:, column] = values
            for ensemble, features in self._tree_inputs(table, rows):
                counts += ensemble.splits(features.reshape(len(rows), -1))
        return counts

    def _check_strings(self, tensors: list[TensorInput], features: list[Feature]) -> None:
        """Strings that are in no list are all fed as one, which is right only if none is read."""
        read, remaining = {name for node in self._nodes for name in node.input}, iter(features)
        for tensor in tensors:
            listed = [next(remaining).categories for _ in range(tensor.width)]
            is_read = tensor.name in read or self._operators & _SUBGRAPHS
            if tensor.dtype == STRING and is_read and not any(listed):
                raise _not_categories()

    def _misroutes(self, table: TableInput, row: Array) -> bool:
        """Whether a missing value reaches trees that give an answer without knowing of such."""
        reached = self._tree_inputs(table, row)
        return any(np.isnan(features).any() and trees in self._blind for trees, features in reached)

    @cached_property
    def _blind(self) -> list[Ensemble]:
        return [ensemble for ensemble in self._ensembles if not ensemble.routes_missing()]

    def _tree_inputs(self, table: TableInput, rows: Array) -> Iterator[tuple[Ensemble, Array]]:
        inputs = self._before_trees(table.feed(rows)) if self._ensembles else []
        return zip(self._ensembles, inputs, strict=True)

    @cached_property
    def _before_trees(self) -> Callable[[dict[str, Array]], list[Array]]:
        return self._watch([ensemble.input for ensemble in self._ensembles])

    def _keys(self, tensors: list[TensorInput]) -> list[set[Any]]:
        """For each column, the values that the model looks it up among."""
        marked: dict[str, Array] = {}
        columns: dict[Any, int] = {}
        count = 0
        for tensor in tensors:
            marks = _FIRST_MARK + count + np.arange(tensor.width)
            if tensor.dtype == STRING:
                marks = np.array([f"\x01{mark}" for mark in marks], object)
            columns.update(zip(marks.tolist(), range(count, count + tensor.width), strict=True))
            with np.errstate(all="ignore"):  # A type too narrow for its mark shows no keys.
                typed = marks if tensor.dtype == STRING else marks.astype(tensor.dtype)
            marked[tensor.name] = typed.reshape(1, *tensor.shape)
            count += tensor.width
        keys: list[set[Any]] = [set() for _ in range(count)]
        lookups = list(self._lookups())
        seen = self._watch([name for name, _, _ in lookups])(marked) if lookups else []
        for (_, part, known), values in zip(lookups, seen, strict=True):
            for value in values.ravel()[part].tolist():
                if value in columns:
                    alike = (k for k in known if isinstance(k, str) == isinstance(value, str))
                    keys[columns[value]].update(alike)
        return keys

    def _lookups(self) -> Iterator[tuple[str, slice, list[Any]]]:
        """Each tensor that is compared with listed values: its name, which part, and the values."""
        constants = {tensor.name: tensor for tensor in self._file.graph.initializer}
        for node in self._nodes:
            for attribute in node.attribute:
                if node.op_type in _ENCODERS and attribute.name.startswith(_KEYS):
                    yield node.input[0], slice(None), _listed(helper.get_attribute_value(attribute))
            if node.op_type == "Equal":
                for name, other in (node.input, node.input[::-1]):
                    if other in constants and constants[other].data_type == TensorProto.STRING:
                        yield name, slice(None), _listed(constants[other])
        for ensemble in self._ensembles:
            for feature, values in ensemble.matched().items():
                yield ensemble.input, slice(feature, feature + 1), values

    def _watch(self, names: list[str]) -> Callable[[dict[str, Array]], list[Array]]:
        model = self._file.excerpt(names)
        for node in model.graph.node:
            for attribute in node.attribute:
                if (node.op_type, attribute.name) == ("OneHotEncoder", "zeros"):
                    attribute.i = 1  # Made-up values must pass.
        session = self._load(model)

        def run(fed: dict[str, Array]) -> list[Array]:
            with refusing("could not run the model on a made-up row"):
                return list(session.run(None, fed))

        return run

    def _tensors(self) -> list[TensorInput]:
        tensors = []
        for value in self._file.inputs:
            kind = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name
            tensors.append(
                TensorInput(
                    name=value.name,
                    dtype=STRING if kind.elem_type == TensorProto.STRING else dtype,
                    shape=[size.dim_value for size in kind.shape.dim[1:]],
                )
            )
        return tensors


def _not_categories() -> InputError:
    return InputError(
        "unsupported_teacher",
        "The model reads strings as free text. A table's strings must be categories, which an "
        "encoder such as `OneHotEncoder` or `OrdinalEncoder` lists.",
    )


def _plain_row(table: TableInput) -> Array:
    """A row that any model should take: the first category, or 1."""
    values = [0 if f.dtype == STRING else next(iter(f.codes), 1) for f in table.features]
    return np.array([values], table.row_dtype)


def _listed(keys: Any) -> list[Any]:
    values = numpy_helper.to_array(keys).ravel().tolist() if isinstance(keys, TensorProto) else keys
    return [key.decode(errors="replace") if isinstance(key, bytes) else key for key in values]

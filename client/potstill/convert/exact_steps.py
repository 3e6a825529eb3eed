"""Converters for the steps whose stock converters change a model's answers."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from onnx import GraphProto, TensorProto, helper
from skl2onnx.operator_converters.common import concatenate_variables
from skl2onnx.operator_converters.ordinal_encoder import convert_sklearn_ordinal_encoder
from sklearn import ensemble
from sklearn.preprocessing import MinMaxScaler, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.tree import BaseDecisionTree

_FORESTS = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
# Each scaler's operators with their operands. None marks one that is switched off.
_ARITHMETIC: dict[type, Callable[[Any], dict[str, Any]]] = {
    StandardScaler: lambda s: {"Sub": s.mean_ if s.with_mean else None, "Div": s.scale_},
    RobustScaler: lambda s: {"Sub": s.center_, "Div": s.scale_},
    MinMaxScaler: lambda s: {
        "Mul": s.scale_,
        "Add": s.min_,
        "Max": [s.feature_range[0]] if s.clip else None,
        "Min": [s.feature_range[1]] if s.clip else None,
    },
}


def _scaler(scope: Any, operator: Any, container: Any) -> None:
    """In float64. A tree splits halfway between two values, where a third often lies."""

    def node(kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or scope.get_unique_variable_name("scaled")
        name = scope.get_unique_operator_name(kind)
        container.add_node(kind, inputs, output, name=name, **attributes)
        return output

    value = concatenate_variables(scope, operator.inputs, container)
    value = node("Cast", [value], to=TensorProto.DOUBLE)
    scaler = operator.raw_operator
    for kind, operand in _ARITHMETIC[type(scaler)](scaler).items():
        if operand is not None:
            constant = scope.get_unique_variable_name("scaling")
            numbers = list(map(float, operand))
            container.add_initializer(constant, TensorProto.DOUBLE, [len(numbers)], numbers)
            value = node(kind, [value, constant])
    node("Cast", [value], operator.outputs[0].full_name, to=TensorProto.FLOAT)


def _ordinal_encoder(scope: Any, operator: Any, container: Any) -> None:
    """Keeps a missing value missing, where the stock one numbers it as the last category."""
    encoder, first = copy.copy(operator.raw_operator), len(container.nodes)
    # With a float here the codes are floats, which can be NaN.
    encoder.unknown_value = float(encoder.unknown_value or 0)
    operator.raw_operator = encoder
    convert_sklearn_ordinal_encoder(scope, operator, container)
    lookups = [node for node in container.nodes[first:] if node.op_type == "LabelEncoder"]
    for column in encoder._missing_indices:
        (codes,) = (a.floats for a in lookups[column].attribute if a.name == "values_floats")
        codes[-1] = encoder.encoded_missing_value


def repair(graph: GraphProto, last: Any) -> None:
    """Correct, in a converted `graph`, what the stock converter got wrong for its `last` step."""
    if isinstance(last, _FORESTS):
        _route_missing_values(graph, last.estimators_)
    elif isinstance(last, BaseDecisionTree):
        _route_missing_values(graph, [last])
    elif (
        isinstance(last, SVC | NuSVC)
        and len(last.classes_) == 2
        and not hasattr(last, "predict_proba")
    ):
        # These scores come with libsvm's sign, so the lower one would mark the chosen class.
        graph.node.append(helper.make_node("Neg", [graph.output[-1].name], ["potstill/scores"]))
        graph.output[-1].name = "potstill/scores"


def _route_missing_values(graph: GraphProto, trees: Sequence[Any]) -> None:
    """Each split has learnt a side for NaN, and the stock converter always takes the right."""
    node = next(node for node in reversed(graph.node) if node.op_type.startswith("TreeEnsemble"))
    lists = {attribute.name: attribute.ints for attribute in node.attribute}
    goes_left = [tree.tree_.missing_go_to_left for tree in trees]
    splits = zip(lists["nodes_treeids"], lists["nodes_nodeids"], strict=True)
    lists["nodes_missing_value_tracks_true"][:] = [int(goes_left[tree][at]) for tree, at in splits]


CONVERTERS = dict.fromkeys(_ARITHMETIC, _scaler) | {OrdinalEncoder: _ordinal_encoder}

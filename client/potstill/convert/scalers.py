"""Scalers converted in float64, as scikit-learn runs them.

The stock converters round a scaler to float32. A tree splits halfway between two values, so for
whole numbers that rounding decides which way the number in between goes.
"""

from collections.abc import Callable
from typing import Any

from onnx import TensorProto
from skl2onnx.operator_converters.common import concatenate_variables
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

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


def _convert(scope: Any, operator: Any, container: Any) -> None:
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


CONVERTERS = dict.fromkeys(_ARITHMETIC, _convert)

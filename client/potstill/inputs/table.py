"""Named columns of numbers and categories."""

from typing import Literal

from potstill.inputs.base import ModelInput


class TableInput(ModelInput):
    kind: Literal["table"] = "table"

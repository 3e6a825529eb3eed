"""Turns a model that its owner trusts into ONNX, on the owner's machine, and checks the result.

PyTorch models are exported by `potstill_cli.torch_export`, since this package never imports torch.
"""

from potstill.errors import needs_extra

with needs_extra("convert"):
    from potstill.convert.check import Check
    from potstill.convert.scikit_learn import from_scikit_learn

__all__ = ["Check", "from_scikit_learn"]

"""The specs shown at /docs. Each runs as it stands once its file ids are replaced."""

from fastapi.openapi.models import Example

SPECS: dict[str, Example] = {
    "defaults": {
        "summary": "An ONNX teacher and unlabelled rows",
        "value": {"teacher": {"file": "file_ONNX"}, "transfer_set": {"file": "file_ROWS"}},
    },
    "state_dict": {
        "summary": "A state dict, a chosen student and a labelled eval set",
        "value": {
            "teacher": {
                "file": "file_WEIGHTS",
                "architecture": {"name": "mlp", "activation": "relu"},
            },
            "transfer_set": {"file": "file_ROWS"},
            "eval_set": {"file": "file_LABELLED", "label": "y"},
            "student": {"name": "mlp", "hidden": [16]},
            "training": {"effort": "quick"},
            "metadata": {"team": "search"},
        },
    },
    "with_labels": {
        "summary": "Some rows have labels",
        "value": {
            "teacher": {"file": "file_ONNX"},
            "transfer_set": {"file": "file_LABELLED", "input": "x", "label": "y"},
            "method": {"name": "kd", "temperature": 3, "alpha": 0.9},
            "training": {"effort": "quick", "seed": 1},
        },
    },
}

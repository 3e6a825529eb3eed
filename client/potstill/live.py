"""Turns a model or data in memory into files, on the user's own machine."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from potstill.errors import InputError, blame, needs_extra


def _is_named(source: Any) -> bool:
    return source is None or isinstance(source, str | os.PathLike)


def teachers(
    given: Any, folder: Path, example: Any, tokenizer: Any, spec: Mapping[str, Any]
) -> Any:
    """`given`, with a path in `folder` for each live model. Those are checked on `example`."""
    options = spec.get("teacher")
    options = options if isinstance(options, Mapping) else {}  # Validation names any other.
    if not isinstance(given, list | tuple):
        return _teacher(given, folder / "teacher", example, tokenizer, options)
    members = dict(enumerate(options.get("ensemble") or ()))
    return [
        _teacher(model, folder / str(at), example, tokenizer, members.get(at, {}))
        for at, model in enumerate(given)
    ]


def _teacher(
    model: Any, folder: Path, example: Any, tokenizer: Any, options: Mapping[str, Any]
) -> Any:
    if _is_named(model):
        return model
    folder.mkdir()
    with blame("teacher", type(model).__name__):
        if hasattr(model, "get_params"):
            with needs_extra("convert"):
                from potstill.convert.scikit_learn import from_scikit_learn

            from_scikit_learn(model, path := folder / "teacher.onnx", _local(example))
            return path
        if not (
            _is(model, "torch.nn", "Module") or _is(model, "transformers.pipelines", "Pipeline")
        ):
            message = "Give a path, a hub name, or a PyTorch, transformers or scikit-learn model."
            raise InputError("unsupported_teacher", message)
        with needs_extra("convert"):
            from potstill.convert import examples, pretrained, pytorch

        if pretrained.save(
            model,
            path := folder / "teacher",
            tokenizer,
            takes_files=not str(example).endswith((".npy", ".npz")),
        ):
            return path
        if size := (options.get("preprocess") or {}).get("size"):
            example = examples.made_up(3, *([size] * 2 if isinstance(size, int) else size), rows=8)
        pytorch.from_torch(model, path := folder / "teacher.onnx", _local(example))
        return path


def data(rows: Any, stem: Path) -> Any:
    """A path for `rows`, whose name starts as `stem`."""
    if _is_named(rows):
        return rows
    if _is(rows, "pandas", "Series"):
        rows = rows.tolist()
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], str | Mapping):
        return _json_lines(rows, stem.with_suffix(".jsonl"))
    with needs_extra("predict"):
        import numpy as np
        import pyarrow.parquet

    try:
        is_frame = _is(rows, "pandas", "DataFrame")
        if is_frame and rows.columns.has_duplicates:
            raise ValueError("two columns have the same name")
        if hasattr(rows, "__arrow_c_stream__") and not is_frame:
            pyarrow.parquet.write_table(pyarrow.table(rows), path := stem.with_suffix(".parquet"))
        elif isinstance(rows, Mapping) or is_frame:
            return _named({str(name): _array(each) for name, each in rows.items()}, stem)
        elif (array := _array(rows)).dtype.kind not in "OUT":
            np.save(path := stem.with_suffix(".npy"), array)
        elif array.ndim == 1:
            return _json_lines(array.tolist(), stem.with_suffix(".jsonl"))
        else:  # As scikit-learn names columns that have no names.
            return _named({f"x{at}": column for at, column in enumerate(array.T)}, stem)
    except (TypeError, ValueError) as error:
        message = f"This {type(rows).__name__} cannot be sent as rows ({error})."
        raise InputError(
            "wrong_type", f"{message} Give an array, a DataFrame or a list of strings.", stem.name
        ) from error
    return path


def _named(arrays: dict[str, Any], stem: Path) -> Path:
    """A table, unless one of the arrays holds whole rows."""
    import numpy as np
    import pyarrow.parquet

    from potstill.readers.table import cell_text

    for name, array in arrays.items():
        if array.dtype.kind in "OT":  # As text, since mixed values have no one type.
            cells = ["" if str(cell) in ("<NA>", "NaT") else cell_text(cell) for cell in array]
            arrays[name] = np.array(cells, object)
    if any(array.ndim > 1 for array in arrays.values()):
        plain = {name: x.astype(str) if x.dtype == object else x for name, x in arrays.items()}
        np.savez(path := stem.with_suffix(".npz"), allow_pickle=False, **plain)
    else:
        pyarrow.parquet.write_table(pyarrow.table(arrays), path := stem.with_suffix(".parquet"))
    return path


def _json_lines(rows: Sequence[Any], path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows):
            if not isinstance(row, str | Mapping):
                message = f"Row {number} (counting from 0) is {row!r:.60}, among texts."
                raise InputError("wrong_type", message, path.stem)
            print(
                json.dumps({"text": row} if isinstance(row, str) else row, default=str), file=file
            )
    return path


def _array(rows: Any) -> Any:
    import numpy as np

    if _is(rows, "torch", "Tensor"):
        rows = rows.detach().cpu()
        rows = rows.float() if rows.is_floating_point() and rows.element_size() < 4 else rows
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)


def _local(example: Any) -> Any:
    """Rows on S3 cannot be read from here, so the check then makes some up."""
    return None if str(example).startswith("s3://") else example


def _is(value: Any, module: str, name: str) -> bool:
    """Without importing the library: if nobody has, no such value exists."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))

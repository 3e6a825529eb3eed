"""A small table, real exports of tiny models trained on it, and the ways that people save it."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd

NUMBERS = ["age", "hours-worked", "visits"]
STRINGS = ["job", "region"]


def frame(count=300, seed=0):
    """`job` has missing values, and one `region` is really called NA."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.uniform(18, 80, count).round(2),
            "job": random.choice(["cook", "nurse, night", "pilot", None], count),
            "hours-worked": random.uniform(0, 60, count).round(1),
            "region": random.choice(["EU", "NA", "Zürich"], count),
            "visits": random.integers(0, 12, count),
        }
    ).astype({"age": "float32", "hours-worked": "float32"})


def values(rows):
    steps = 3.0 * (rows["age"] > 45) + 2.0 * (rows["visits"] > 5)
    return steps + 4 * (rows["job"] == "pilot") - 3 * rows["job"].isna() + (rows["region"] == "NA")


def classes(rows):
    return np.array(["low", "mid", "high"])[np.digitize(values(rows), [1.5, 4.5])]


def pipeline(model, target, *, rows=None, unknown="ignore", impute=False, **export):
    """A fitted scikit-learn pipeline over the raw columns, and its export."""
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    rows = frame(600, seed=9) if rows is None else rows
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown, sparse_output=False), STRINGS),
        (make_pipeline(*[SimpleImputer()] * impute, StandardScaler()), ["age"]),
        remainder=StandardScaler(),
    )
    fitted = make_pipeline(columns, model).fit(rows, target(rows))
    return fitted, to_onnx(fitted, rows[:1], **export)


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def csv(rows, **options):
    return written(rows.to_csv, **{"index": False} | options)


def _spaced(rows):
    padded = rows.astype(str).map(lambda cell: f"  {cell} ", na_action="ignore")
    return csv(padded.rename(columns=" {} ".format))


def _two_sheets(rows):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        rows.to_excel(book, sheet_name="Rows", startrow=3, startcol=1)
    return buffer.getvalue()


SAVED = {
    "byte-order mark": lambda rows: csv(rows, encoding="utf-8-sig"),
    "CRLF": lambda rows: csv(rows, lineterminator="\r\n"),
    "CR": lambda rows: csv(rows, lineterminator="\r"),
    "no last line end": lambda rows: csv(rows).rstrip(),
    "decimal commas": lambda rows: csv(rows, sep=";", decimal=","),
    "semicolons": lambda rows: csv(rows, sep=";"),
    "tabs": lambda rows: csv(rows, sep="\t"),
    "all quoted": lambda rows: csv(rows.astype(str), quoting=1),
    "title": lambda rows: b"Staff, by age\n\n,,,,\n" + csv(rows),
    "separator line": lambda rows: b"sep=;\n" + csv(rows, sep=";"),
    "empty rows": lambda rows: csv(rows).replace(b"\n", b"\n,,,,\n\n"),
    "trailing separators": lambda rows: csv(rows).replace(b"\n", b",,\n"),
    "other headers": lambda rows: csv(rows.rename(columns=lambda n: n.upper().replace("-", " "))),
    "reordered and extra": lambda rows: csv(rows.iloc[:, ::-1].assign(note="1,234 kg")),
    "index": lambda rows: csv(rows, index=True),
    "NA": lambda rows: csv(rows, na_rep="NA"),
    "spaces": _spaced,
    "decomposed accents": lambda rows: csv(rows.replace("Zürich", "Zu\u0308rich")),
    "whole numbers as floats": lambda rows: csv(rows.astype({"visits": float})),
    "gzip": lambda rows: gzip.compress(csv(rows)),
    "zip": lambda rows: zipped({"in/": "", "in/a.csv": csv(rows), "__MACOSX/in/._a.csv": "x"}),
    "Parquet": lambda rows: written(rows.astype({"job": "category"}).to_parquet, index=True),
    "JSON Lines": lambda rows: written(rows.to_json, orient="records", lines=True),
    "xlsx": lambda rows: written(rows.to_excel, index=False),
    "xlsx with a cover sheet": _two_sheets,
}
"""From a DataFrame to a file's bytes."""

"""The table benchmark's data sets, and the teachers that are trained on them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import pandas as pd
import skl2onnx
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx.common import shape_calculator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

Split = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True)
class Work:
    title: str
    target: str
    split: Callable[[Path], Split]
    """The training and test rows, from the folder of public data sets."""
    train: Callable[[pd.DataFrame, pd.Series], onnx.ModelProto]
    family: str
    """AutoGluon's name for this kind of teacher."""
    target_score: Callable[[float], float]
    """What the student must reach at the default effort, given the teacher's score."""
    metric: str = "accuracy"
    hidden: list[int] | None = None


def _given_split(name: str) -> Callable[[Path], Split]:
    return lambda data: (
        pd.read_csv(data / name / "train.csv.gz"),
        pd.read_csv(data / name / "test.csv.gz"),
    )


def _housing_split(data: Path) -> Split:
    rows = pd.read_csv(data / "california_housing" / "housing.csv.gz")
    train, test = train_test_split(rows, test_size=0.2, random_state=0)
    return train, test


def _extra_trees(rows: pd.DataFrame, target: pd.Series) -> onnx.ModelProto:
    array = rows.to_numpy(np.float32)
    forest = ExtraTreesClassifier(200, random_state=0).fit(array, target.to_numpy(str))
    return skl2onnx.to_onnx(forest, array[:1])


def _boosted_trees(rows: pd.DataFrame, target: pd.Series) -> onnx.ModelProto:
    """A pipeline that takes the raw columns, with their strings and missing values."""
    skl2onnx.update_registered_converter(
        lightgbm.LGBMClassifier,
        "LGBMClassifier",
        shape_calculator.calculate_linear_classifier_output_shapes,
        convert_lightgbm,
        options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
    )
    skl2onnx.update_registered_converter(
        lightgbm.LGBMRegressor,
        "LGBMRegressor",
        shape_calculator.calculate_linear_regressor_output_shapes,
        convert_lightgbm,
    )
    numbers = rows.select_dtypes("number").columns
    rows = rows.astype(dict.fromkeys(numbers, np.float32))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    strings = [name for name in rows if name not in numbers]
    columns = make_column_transformer((encoder, strings), remainder="passthrough")
    is_value = pd.api.types.is_numeric_dtype(target)
    trees = lightgbm.LGBMRegressor if is_value else lightgbm.LGBMClassifier
    model = trees(n_estimators=500 if is_value else 300, learning_rate=0.05, n_jobs=1, verbose=-1)
    pipeline = make_pipeline(columns, model).fit(rows, target)
    return skl2onnx.to_onnx(pipeline, rows[:1], target_opset={"": 17, "ai.onnx.ml": 3})


WORKS = {
    "letter": Work(
        "Letter, 200 extra trees → MLP 128×128",
        "letter",
        _given_split("letter"),
        _extra_trees,
        "XT",
        lambda teacher: 0.973,
        hidden=[128, 128],
    ),
    "adult": Work(
        "Adult, boosted trees",
        "income",
        _given_split("adult"),
        _boosted_trees,
        "GBM",
        lambda teacher: teacher - 0.005,
    ),
    "california": Work(
        "California housing, boosted trees",
        "median_house_value",
        _housing_split,
        _boosted_trees,
        "GBM",
        lambda teacher: teacher - 0.03,
        metric="r2",
    ),
}


def write(work: Work, split: Split, folder: Path) -> None:
    """The teacher, the unlabelled transfer set, and the labelled rows for scoring and the peer."""
    train, test = split
    folder.mkdir(parents=True, exist_ok=True)
    rows = train.drop(columns=work.target)
    rows.to_csv(folder / "transfer.csv", index=False)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    draft = folder / "teacher.part"
    draft.write_bytes(work.train(rows, train[work.target]).SerializeToString())
    draft.replace(folder / "teacher.onnx")

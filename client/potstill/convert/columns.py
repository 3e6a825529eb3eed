"""What a fitted scikit-learn model takes. The model decides each column's type, not the file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from potstill.convert import examples
from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.readers.table import MISSING


@dataclass(frozen=True)
class Column:
    name: str
    used: bool
    categories: tuple[Any, ...]
    """Those of the encoder that reads it, if one does."""

    @property
    def is_text(self) -> bool:
        return any(isinstance(category, str) for category in self.categories)

    def values(self, cells: Any) -> Array:
        """A pandas Series as the original model takes it, with NaN for an empty cell."""
        if not self.is_text:
            numbers = examples.as_numbers(cells.to_numpy(object))
            # Truth values with blanks are objects in pandas, and their encoder takes only those.
            is_truth = any(isinstance(category, bool) for category in self.categories)
            return (
                np.array([x if x == x else np.nan for x in numbers.tolist()], object)
                if is_truth
                else numbers
            )
        return np.array([self._category(cell) for cell in cells], object)

    def _category(self, cell: Any) -> Any:
        if pandas.isna(cell):
            return np.nan
        if cell in self.categories:
            return cell
        text = str(cell).strip()
        alike = (known for known in self.categories if str(known).strip() == text)
        return next(alike, np.nan if text.lower() in MISSING else text)


def of(model: Any) -> list[Column]:
    if not hasattr(model, "n_features_in_"):
        message = f"This {type(model).__name__} is not a model that was fitted on columns of data."
        raise InputError("unsupported_teacher", message)
    names = getattr(model, "feature_names_in_", [f"x{at}" for at in range(model.n_features_in_)])
    categories: dict[str, tuple[Any, ...]] = {}
    for step, taken in first_steps(model, list(names)):
        known = getattr(step, "categories_", [()] * len(taken))
        for name, values in zip(taken, known, strict=True):
            categories[name] = categories.get(name) or tuple(values)
    return [Column(name, name in categories, categories.get(name, ())) for name in names]


def first_steps(step: Any, names: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    """Each step that sees columns as they came in, apart from imputing, with their names."""
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from first_steps(inner, names)
            if not (isinstance(inner, SimpleImputer) or inner in (None, "passthrough")):
                return
    elif isinstance(step, FeatureUnion):
        for _, inner in step.transformer_list:
            yield from first_steps(inner, names)
    elif isinstance(step, ColumnTransformer):
        for _, inner, chosen in step.transformers_:
            keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.ravel(chosen)
            index = pandas.Series(names, index=names)
            by = index.loc if any(isinstance(key, str) for key in keys) else index.iloc
            taken = np.ravel(by[chosen]).tolist()
            if inner != "drop" and taken:
                yield from first_steps(inner, taken)
    else:
        yield step, names


def table(columns: Sequence[Column], example: Any, *, named: bool) -> Any:
    """A DataFrame of `columns` from an example's rows, or made up if there is no example."""
    if example is None:
        given = _made_up(columns)
    else:
        read = [column for column in columns if column.used or not named]
        texts = [at for at, column in enumerate(read) if column.is_text or not column.used]
        given = examples.load(example, [column.name for column in read] if named else (), texts)
        if not (named and isinstance(given, pandas.DataFrame)):
            if np.shape(given)[1:] != (len(columns),):
                message = f"The example has shape {np.shape(given)}, and the model takes"
                raise InputError("wrong_shape", f"{message} (rows, {len(columns)}).")
            given = pandas.DataFrame(given).set_axis([column.name for column in columns], axis=1)
    if absent := [column.name for column in columns if column.used and column.name not in given]:
        raise InputError(
            "missing_column",
            f"The example lacks the model's columns {listed(absent)}. "
            f"It has: {listed(list(map(str, given.columns)))}.",
        )
    unused = np.zeros(len(given))
    values = {c.name: c.values(given[c.name]) if c.used else unused for c in columns}
    return pandas.DataFrame({name: pandas.Series(v, dtype=v.dtype) for name, v in values.items()})


def _made_up(columns: Sequence[Column]) -> Any:
    given = pandas.DataFrame(examples.made_up(len(columns)), columns=[c.name for c in columns])
    random = np.random.default_rng(0)
    for column in columns:
        if column.categories:
            given[column.name] = random.choice(np.array(column.categories, object), len(given))
    return given

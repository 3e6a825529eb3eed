"""AutoGluon's `distill` into its MLP, in its own environment. Prints its result as JSON."""

import json
import logging
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor


class Epochs(logging.Handler):
    """Each epoch's validation score and when it came, which AutoGluon gives only in its log."""

    def __init__(self) -> None:
        super().__init__()
        self.scores: list[tuple[float, float]] = []
        self.log: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.log.append(record.getMessage())
        if found := re.search(r"^Epoch \d+ .*Val \w+: (\S+),", self.log[-1]):
            self.scores.append((float(found[1]), time.perf_counter()))


def distill(
    folder: Path, target: str, family: str, metric: str, seed: int, time_limit: float
) -> dict[str, float]:
    train, test = (pd.read_csv(folder / name) for name in ("train.csv", "test.csv"))
    np.random.seed(seed)
    with TemporaryDirectory(prefix="autogluon-") as scratch:
        predictor = TabularPredictor(target, eval_metric=metric, path=scratch, verbosity=0)
        teacher = {"n_estimators": 200} if family == "XT" else {}
        predictor.fit(train, hyperparameters={family: teacher}, fit_weighted_ensemble=False)
        teacher_score = predictor.evaluate(test)[metric]

        logger, epochs = logging.getLogger("autogluon"), Epochs()
        logger.handlers = [epochs]
        logger.setLevel(15)
        started = time.perf_counter()
        students = predictor.distill(
            time_limit=time_limit, hyperparameters={"NN_TORCH": {"seed_value": seed}}, verbosity=3
        )
        if not students:
            raise SystemExit("\n".join([*epochs.log[-20:], "AutoGluon trained no student."]))
        # The first of equal scores: what it spends after that is not held against it.
        _, reached = max(epochs.scores, key=lambda epoch: epoch[0])
        return {
            "teacher": teacher_score,
            "score": predictor.evaluate(test, model=students[0])[metric],
            "seconds": reached - started,
        }


if __name__ == "__main__":
    folder, target, family, metric, seed, time_limit = sys.argv[1:]
    result = distill(Path(folder), target, family, metric, int(seed), float(time_limit))
    print(json.dumps(result))

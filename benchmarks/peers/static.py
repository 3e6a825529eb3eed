"""model2vec with its defaults. Arguments: the teacher's folder, and a CSV of scored pairs."""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np
from model2vec.distill import distill
from scipy.stats import spearmanr

started = time.perf_counter()
model = distill(sys.argv[1])
seconds = time.perf_counter() - started

with Path(sys.argv[2]).open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
first, second = (
    model.encode([row[column] for row in rows]).astype(np.float32)
    for column in ("sentence1", "sentence2")
)
cosines = (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
score = spearmanr(cosines, [float(row["score"]) for row in rows]).statistic
print(json.dumps({"score": score, "seconds": seconds, "parameters": model.embedding.size}))

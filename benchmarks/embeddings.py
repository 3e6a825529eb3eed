"""STS benchmark: MiniLM-L6 into static embeddings, from the sentences of train.csv alone.

The score is Spearman's correlation between cosines and the human scores, on test.
"""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks import contest, harness
from potstill import Student

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
JOBS = {
    "quick": ("`static`, `quick`", {"training": {"effort": "quick"}}),
    "default": ("`static`", {}),
}


def main() -> None:
    options = contest.parser(__doc__, ["peer", *JOBS]).parse_args()
    train, test = (contest.columns(options.data / "stsb" / n) for n in ("train.csv", "test.csv"))
    teacher = contest.downloaded(TEACHER)

    def correlation(student: Student) -> float:
        cosines = (student.predict(test["sentence1"]) * student.predict(test["sentence2"])).sum(1)
        return float(spearmanr(cosines, np.float64(test["score"])).statistic)

    rows, peer = [], None
    if "peer" in options.parts:
        arguments = teacher, options.data / "stsb" / "test.csv"
        rows.append(
            peer := contest.peer(
                "model2vec", ["model2vec[distill]", "scipy"], "static.py", *arguments
            )
        )
    with harness.service() as service, contest.scratch() as folder:
        sentences = Path(folder, "sentences.txt")
        sentences.write_text(
            "\n".join(dict.fromkeys(train["sentence1"] + train["sentence2"])), "utf-8"
        )
        for work, spec in (JOBS[part] for part in options.parts if part in JOBS):
            files = teacher, sentences
            rows.append(contest.ours(service.client, work, files, spec, correlation, options.seeds))
    contest.show(rows, peer)


if __name__ == "__main__":
    main()

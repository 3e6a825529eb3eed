"""SST-2: DistilBERT into small students, from the sentences of train.csv alone. Scored on dev."""

import numpy as np

from benchmarks import contest, harness
from potstill import Student, hub

TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
JOBS = {
    "quick": ("`text_cnn`, `quick`", {"training": {"effort": "quick"}}),
    "default": ("`text_cnn`", {}),
    "shallow": ("`shallow`, 3 layers", {"student": {"name": "shallow", "layers": 3}}),
}


def main() -> None:
    options = contest.parser(__doc__, ["peer", *JOBS]).parse_args()
    folder = options.data / "sst2"
    dev, teacher = contest.columns(folder / "dev.csv"), contest.downloaded(TEACHER)

    def accuracy(student: Student) -> float:
        return float(np.mean(student.predict(dev["text"]).argmax(axis=1) == np.int_(dev["label"])))

    rows, peer = [], None
    if "peer" in options.parts:
        models = teacher, contest.downloaded(hub.SMALL_TEXT_MODEL)
        work = "transformers `Trainer` → BERT-tiny"
        rows.append(
            peer := contest.peer(work, ["transformers[torch]"], "trainer.py", *models, folder)
        )
    with harness.service() as service:
        for work, spec in (JOBS[part] for part in options.parts if part in JOBS):
            files = teacher, folder / "train.csv"
            rows.append(contest.ours(service.client, work, files, spec, accuracy, options.seeds))
    contest.show(rows, peer)


if __name__ == "__main__":
    main()

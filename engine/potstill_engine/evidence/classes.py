"""Evidence that only classes have. Every array of outputs holds logits."""

from math import log, sqrt

import numpy as np
import torch

from potstill.evidence import Alike, Confusion, DarkKnowledge, Entropy, Fallback
from potstill.readers.data_file import Array

_CONFUSED_CLASSES = 30
_TEMPERATURES = (0.5, 1, 2, 3, 4, 6, 8, 12, 16)
_ALIKE_PAIRS = 8
_TEACHER_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_CALIBRATION_BINS = 10


def probabilities(logits: Array) -> Array:
    return torch.from_numpy(logits).double().softmax(dim=1).numpy()


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `count` rows."""
    z = 1.959964
    centre = share + z * z / (2 * count)
    reach = z * sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    low, high = ((centre + sign * reach) / (1 + z * z / count) for sign in (-1, 1))
    return max(0.0, min(share, low)), min(1.0, max(share, high))


def calibration_error(logits: Array, labels: Array) -> float:
    """Naeini, Cooper and Hauskrecht 2015, for the most likely class."""
    confidence = probabilities(logits).max(axis=1)
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence - (logits.argmax(axis=1) == labels))
    return float(np.abs(gaps).sum() / len(logits))


def confusion(student: Array, teacher: Array, names: list[str]) -> Confusion:
    ours, theirs = student.argmax(axis=1), teacher.argmax(axis=1)
    mistakes = np.bincount(
        np.r_[ours[ours != theirs], theirs[ours != theirs]], minlength=len(names)
    )
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:_CONFUSED_CLASSES])
    counts = (theirs[:, None] == kept).T.astype(np.float64) @ (ours[:, None] == kept)
    return Confusion(classes=[names[at] for at in kept], counts=counts.astype(int).tolist())


def dark_knowledge(soft_labels: Array, names: list[str]) -> DarkKnowledge:
    logits = torch.from_numpy(soft_labels)
    entropies = (torch.special.entr((logits / t).softmax(dim=1)).sum(dim=1) for t in _TEMPERATURES)
    return DarkKnowledge(
        entropy=[
            Entropy(temperature=t, nats=float(nats.mean()))
            for t, nats in zip(_TEMPERATURES, entropies, strict=True)
        ],
        most_nats=log(len(names)),
        alike=_alike(logits, names) if len(names) > 2 else [],
    )


def fallback(student: Array, teacher: Array) -> list[Fallback]:
    """Thresholds come from the student's confidence alone, never from where it was wrong."""
    confidence = probabilities(student).max(axis=1)
    agrees = student.argmax(axis=1) == teacher.argmax(axis=1)
    table = []
    for threshold in np.unique([0, *np.quantile(confidence, _TEACHER_SHARES).round(6)]).tolist():
        sent = confidence < threshold
        agreement = float(np.mean(agrees | sent))
        table.append(
            Fallback(
                confidence=threshold,
                teacher_share=float(sent.mean()),
                agreement=agreement,
                agreement_interval=wilson(agreement, len(student)),
            )
        )
        if agreement == 1:
            break
    return table


def _alike(logits: torch.Tensor, names: list[str]) -> list[Alike]:
    chosen = logits.argmax(dim=1)
    doubt = logits.scatter(1, chosen[:, None], -torch.inf).softmax(dim=1)
    seen, places, counts = chosen.unique(return_inverse=True, return_counts=True)
    means = (
        torch.zeros(len(seen), len(seen)).index_add_(0, places, doubt[:, seen]) / counts[:, None]
    )
    shares, cells = (
        (means + means.T).triu(1).flatten().div(2).topk(min(_ALIKE_PAIRS, means.numel()))
    )
    pairs = ((seen[cell // len(seen)], seen[cell % len(seen)]) for cell in cells)
    return [
        Alike(classes=(names[first], names[second]), share=share)
        for (first, second), share in zip(pairs, shares.tolist(), strict=True)
        if share > 0
    ]

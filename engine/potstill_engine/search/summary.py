"""What a search found, for the report."""

from potstill.evidence import Search, TrialRecord
from potstill.report import Fidelity, ModelFigures
from potstill.spec import Goal

_FAR_BEHIND = 0.05


def summarise(
    goal: Goal | None, records: list[TrialRecord], student: ModelFigures, fidelity: Fidelity
) -> Search:
    wanted = goal.model_dump(exclude_none=True) if goal else {}
    got = {
        "min_fidelity": fidelity.value,
        "max_parameters": student.parameters,
        "max_bytes": student.bytes,
        "max_latency_ms": student.latency_ms,
    }
    missed = [
        name
        for name, bound in wanted.items()
        if (got[name] < bound if name.startswith("min") else got[name] > bound)
    ]
    return Search(
        met=not missed if goal else None,
        wanted=wanted,
        missed=missed,
        advice=" ".join(_advice(name, got[name], wanted, records) for name in missed) or None,
        trials=sorted(records, key=lambda record: record.parameters),
        collapses_at=_collapse(records),
    )


def _advice(name: str, got: float, wanted: dict[str, float], records: list[TrialRecord]) -> str:
    if name != "min_fidelity":
        return f"No student tried is within `{name}`; this one has {got:,g}. Raise the limit."
    chosen = next(record for record in records if record.outcome == "chosen")
    if (chosen.fidelity or 0) - (chosen.margin or 0) >= wanted[name]:
        return (
            f"The student reached `{name}` on the validation rows but only {got:.4f} on the "
            "evaluated ones. Ask for a little more than you need, or give a transfer set that is "
            "larger or more like the eval set."
        )
    limits = [f"a higher `{limit}`" for limit in wanted if limit != name]
    tries = ", ".join([*limits, "more transfer rows", "a higher `training.effort`"])
    return f"The best student reaches {got:.4f}. Try {tries}, or a lower `{name}`."


def _collapse(records: list[TrialRecord]) -> int | None:
    errors: dict[int, float] = {}
    for record in records:
        if record.fidelity is not None:
            errors[record.parameters] = min(1 - record.fidelity, errors.get(record.parameters, 1e9))
    best = min(errors, key=errors.__getitem__)
    far = errors[best] + max(_FAR_BEHIND, errors[best])
    return max((size for size in errors if size < best and errors[size] > far), default=None)

"""The report in one sentence."""

from potstill.report import Report


def of(report: Report) -> str:
    fidelity, teacher, student = report.fidelity, report.teacher, report.student
    rows = f"{report.rows.evaluated:,} unseen rows"
    if report.language:
        rows = f"{report.language.tokens:,} unseen tokens"
    if report.settings["method"]["name"] == "mutual":
        return _of_peers(report, rows)
    if fidelity.agreement_interval:
        low, high = fidelity.agreement_interval
        likeness = (
            f"agrees with the teacher on {fidelity.value:.1%} of {rows} ({low:.1%} to {high:.1%})"
        )
    else:
        figure = "an R²" if fidelity.cosine is None else "a mean cosine"
        likeness = f"has {figure} of {fidelity.value:.3f} against the teacher on {rows}"
    size = _ratio(teacher.parameters, student.parameters, "smaller", "larger")
    speed = _ratio(teacher.latency_ms, student.latency_ms, "faster", "slower")
    opening = "The student"
    if report.goal and report.goal.met is not None:
        opening = f"The goal is {'met' if report.goal.met else 'not met'}: the student"
    return f"{opening} {likeness}, and is {size} and {speed}{_caution(report)}."


def _of_peers(report: Report, rows: str) -> str:
    accuracy = report.student.accuracy
    right = "" if accuracy is None else f"has accuracy {accuracy:.1%} and "
    likeness = f"agrees with all the peers together on {report.fidelity.value:.1%} of {rows}"
    return f"The student {right}{likeness}{_caution(report)}."


def _caution(report: Report) -> str:
    count = len(report.warnings)
    return f", with {count} warning{'s' * (count > 1)} to read before shipping" if count else ""


def _ratio(teacher: float, student: float, better: str, worse: str) -> str:
    ratio = max(teacher, student) / max(min(teacher, student), 1e-9)
    return f"{ratio:,.{int(ratio < 10)}f}× {better if teacher >= student else worse}"

"""`report.html`: the report as one page that runs no script and fetches nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from potstill.report import Report
from potstill_engine.page import charts, wording

_environment = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= wording.FILTERS
_environment.globals |= {"charts": charts, "wording": wording}
# Compiled here, so that runners inherit them and no job pays for it.
_TEMPLATES = {name: _environment.get_template(name) for name in _environment.list_templates()}


def render(report: Report) -> str:
    return _TEMPLATES["report.html"].render(
        report=report, evidence=report.evidence, measure=wording.measure(report.fidelity)
    )

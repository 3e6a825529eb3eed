import sys

import click

from potstill_cli import exits, options
from potstill_cli.output import result


@click.command()
@options.url
@options.as_json
def doctor(url: str | None) -> None:
    """Check this machine's install and settings, and the service. Exits with 1 on a fault."""
    from potstill_cli import diagnosis

    findings = list(diagnosis.findings(url))
    lines = (f"{each.status:<8}{each.check:<12}{each.detail}" for each in findings)
    is_well = all(each.status != "fault" for each in findings)
    result({"ok": is_well, "checks": list(map(vars, findings))}, "\n".join(lines))
    sys.exit(0 if is_well else exits.ERROR)

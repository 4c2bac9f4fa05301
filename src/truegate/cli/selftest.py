import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truegate.cli import flags

if TYPE_CHECKING:
    from truegate.engine.release.selftest import SelftestPlan


@click.command("selftest")
@click.argument("suite")
@click.option("--baseline", metavar="RUN", help="For a gate with a budget that needs one.")
@flags.spending
@flags.rounds
@click.option(
    "--output",
    "-o",
    type=flags.PATH,
    metavar="FILE.json",
    help="Also write the findings here.",
)
@flags.store
def command(suite: str, dry_run: bool, output: Path | None, **given: Any) -> None:
    """Show that a suite's graders and gate can fail.

    Grades sabotaged answers, and exits 1 if the gate lets one kind through. The target is never
    called. SUITE may also be a release file, for all its lanes.
    """
    from truegate.cli.execute import preview
    from truegate.engine.release.selftest import SelftestOptions, plan_selftest
    from truegate.engine.suite.options import read_options
    from truegate.render.formats import check_output
    from truegate.render.preview import print_spending

    plan = plan_selftest(suite, read_options(SelftestOptions, given), dry_run=dry_run)
    with closing(plan.group) as group:
        if output:
            check_output(output, [".json"], [Path(suite), *group.inputs()])
        names = ", ".join(dict.fromkeys(saboteur.name for _, saboteur in plan.runs))
        facts = [("Answers", names), ("Rows", f"{group.rows:,}"), ("Target", "not called")]
        plans = [planned.plan for planned in group.runs]
        if not preview(group, lambda out: print_spending(out, facts, plans), dry_run=dry_run):
            sys.exit(_carry_out(plan, output))


def _carry_out(plan: "SelftestPlan", output: Path | None) -> int:

    from truegate.analysis.selftest import SELFTEST_FORMAT
    from truegate.cli.execute import run_watched
    from truegate.core.jsontext import indented
    from truegate.render import terminal, wording
    from truegate.render.formats import write_file
    from truegate.render.selftest import print_selftest

    reports, received = run_watched(plan.group)
    suites, spend, out = plan.conclude(reports), plan.spend(), terminal.console()
    print_selftest(out, suites)
    out.print()
    terminal.print_facts(out, [("Spend", wording.spending(spend))])
    passed = all(found.passed for found in suites.values())
    if output:
        record = {"format": SELFTEST_FORMAT, "passed": passed, "suites": suites, "spend": spend}
        write_file(output, [indented(record)])
    return 128 + received[0] if received else int(not passed)

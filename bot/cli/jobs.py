"""`pullwright jobs`: run a job here, or print what a cluster would be sent."""

import asyncio
import sys
import tempfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click
import structlog
import yaml

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json, reporting_bad_files
from bot.config.loader.validation import did_you_mean
from bot.config.rules import job_if
from bot.config.rules.inheritance import load_rules
from bot.config.rules.job_checks import check_names
from bot.config.rules.jobs import with_needs
from bot.config.rules.schema import Rules
from bot.config.server.schema import load_server
from bot.git import GitError
from bot.jobs.kubernetes.preview import plain_server, preview
from bot.jobs.request import Unrunnable
from bot.jobs.workbench import OPERATORS_KEYS, Workbench
from bot.model.runs import Run, RunResult
from bot.policy.runs import flakes
from bot.text.escape import one_line
from bot.text.runs import describe, spell_benchmark

RULES = Path(".github/pullwright.yaml")


@click.group()
def command() -> None:
    """Run or render a test job."""


def _checks(rules: Path, name: str) -> tuple[Rules, list[str]]:
    """Load a rule file, and list the checks that this job's or check's name refers to."""
    with reporting_bad_files():
        loaded = load_rules(rules)
    jobs, checks = loaded.jobs, loaded.all_jobs
    if name not in jobs and name not in checks:
        raise BadInput(f"{rules}: no job is called `{name}`; {did_you_mean(name, {*jobs, *checks})}")
    return loaded, check_names(name, jobs[name]) if name in jobs else [name]


async def _run_all(
    bench: Workbench, rules: Rules, names: list[str], as_json: bool, keep: Path | None
) -> dict[str, RunResult]:
    results: dict[str, RunResult] = {}
    for name in with_needs(rules.all_jobs, names):
        rule = rules.all_jobs[name]
        failed = tuple(need for need in rule.needs if results[need].conclusion != "success")
        if failed and not rule.runs_after_failure:
            results[name] = RunResult("failure", f"It needs {failed[0]}, which did not pass.")
            click.echo(f"{name}: {results[name].reason}", err=as_json)
            continue
        if not job_if.holds(rule.if_, {need: results[need] for need in rule.needs}):
            results[name] = RunResult("success", "Its `if` is false, or a need was skipped.", skipped=True)
            click.echo(f"{name}: Skipped. {results[name].reason}", err=as_json)
            await bench.skip(name, rule)
            continue
        lacking = [key for key in OPERATORS_KEYS if key != "network" and getattr(rule, key)]
        if lacking := lacking + (["submodules"] if rule.checkout.submodules else []):
            click.echo(f"{name} runs here without its {', '.join(lacking)}.", err=True)
        if rule.network and not bench.has_network:
            click.echo(f"{name} asks for a network, and has none here without --network.", err=True)
        quarantine = flakes.in_force(rules, name, datetime.now(UTC))
        run = await bench.run(
            name, rule, lambda data: click.echo(data, nl=False, err=as_json), keep, failed, quarantine
        )
        results[name] = _report(run, as_json)
    return results


def _report(run: Run, as_json: bool) -> RunResult:
    assert run.result
    title = describe(run)[0]
    click.echo(f"{run.request.job}: {title}", err=as_json)
    if run.result.reason.rstrip(".") not in title:
        click.echo(f"  {run.result.reason}", err=as_json)
    if run.result.rehearsal and run.result.rehearsal.fault:
        click.echo("  " + one_line(run.result.rehearsal.fault, 600), err=as_json)
    for benchmark in run.result.benchmarks:
        click.echo("  " + spell_benchmark(benchmark), err=as_json)
    for test in run.result.failed_tests or run.result.members_failed_tests:
        place = f"{test.path}:{test.line or 1}: " if test.path else ""
        click.echo("  " + one_line(f"{place}{test.name}: {test.message}"), err=as_json)
    for test in run.result.quarantined:
        click.echo("  " + one_line(f"In quarantine: {test.name}: {test.message}"), err=as_json)
    return run.result


@command.command("run", short_help="Run the job NAME on this machine's CPUs.")
@click.argument("name")
@click.option("--rules", type=click.Path(path_type=Path), help=f"The rule file. Default: {RULES} in --repo.")
@click.option("--repo", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".",
              help="The folder to test, with its uncommitted changes. The job gets a copy.")  # fmt: skip
@click.option("--no-sandbox", is_flag=True, help="Run without bubblewrap. Only for code that you trust.")
@click.option("--network", is_flag=True, help="Let the job use this machine's network.")
@click.option("--artifacts", type=click.Path(file_okay=False, path_type=Path), help="Copy artifacts here.")
@click.option("--base", metavar="REF",
              help="Merge with this, and time against it. Default: the commit before.")  # fmt: skip
@json_flag
def run(
    name: str, rules: Path | None, repo: Path, no_sandbox: bool, network: bool, artifacts: Path | None,
    base: str | None, as_json: bool,
) -> None:  # fmt: skip
    """Run the job NAME, after those it needs, on this machine's CPUs and in this Python environment."""
    loaded, names = _checks(rules or repo / RULES, name)
    structlog.configure(
        processors=[lambda _, __, event: f"{event.get('cause') or event['event']}"],
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    with tempfile.TemporaryDirectory(prefix="pullwright-") as scratch:
        try:
            bench = Workbench(
                repo.resolve(), Path(scratch), sandbox=not no_sandbox, network=network, base=base
            )
            results = asyncio.run(_run_all(bench, loaded, names, as_json, artifacts))
        except (GitError, Unrunnable, OSError) as error:
            if as_json:
                print_json(asdict(RunResult("failure", str(error), ran_on="cpu")) | {"checks": {}})
            raise CommandFailed(str(error)) from None
    result = next((each for each in results.values() if each.conclusion != "success"), results[names[-1]])
    if "bubblewrap" in result.reason and result.infrastructure:
        click.echo("To run code that you trust without a sandbox, add --no-sandbox.", err=True)
    if as_json:
        print_json(
            asdict(result)
            | {"ran_on": "cpu", "checks": {check: each.conclusion for check, each in results.items()}}
        )
    sys.exit(0 if result.conclusion == "success" else 1)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@command.command()
@click.argument("name")
@click.option(
    "--rules", type=click.Path(path_type=Path), default=RULES, show_default=True, help="The rule file."
)
@click.option("--server", type=click.Path(path_type=Path), envvar="PULLWRIGHT_CONFIG",
              help="The server file. Without one: a plain pool of 4-chip VMs.")  # fmt: skip
@click.option(
    "--for", "repo", metavar="OWNER/NAME", help="The repository, if the server file serves several."
)
@click.option("--untrusted", is_flag=True, help="As for an author who is not trusted.")
@json_flag
def render(
    name: str, rules: Path, server: Path | None, repo: str | None, untrusted: bool, as_json: bool
) -> None:
    """Print the Kubernetes objects for the job NAME. Its pods fetch the script from the bot."""
    loaded, names = _checks(rules, name)
    checks = loaded.all_jobs
    with reporting_bad_files():
        config = load_server(server) if server else None
    try:
        objects = [
            each
            for check in names
            for each in preview(
                config or plain_server(checks[check]), repo, check, checks[check], not untrusted
            )
        ]
    except Unrunnable as error:
        raise CommandFailed(str(error)) from None
    if as_json:
        print_json(objects)
    else:
        click.echo(yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False), nl=False)

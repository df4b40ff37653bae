"""`pullwright init`."""

from collections.abc import Iterator
from pathlib import Path

import click

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json, reporting_bad_files
from bot.config.adopt.checkout import draft_for
from bot.config.adopt.draft import Outcome, ReportEntry, RuleDraft
from bot.config.rules.inheritance import RuleFiles, build_rules, preset_names
from bot.config.rules.schema import RULE_FILE
from bot.files import atomic_write
from bot.text.escape import one_line

_HEADINGS: dict[Outcome, str] = {
    "carried over": "Carried over:",
    "outside check": "Left in Actions as outside checks. Remove those that your branch does not require:",
    "left": "Left as it is:",
}
_ABOUT_JOBS = (
    "The jobs name the network `internet`, as Actions gave them one. The operator must define it.",
    "Each runs in Actions too, until you remove it from its workflow and from the branch's required checks.",
)


def _line(note: ReportEntry) -> str:
    return one_line(f"{note.place}: {note.message}", 500)


def _report(draft: RuleDraft) -> Iterator[str]:
    for outcome, heading in _HEADINGS.items():
        notes = sorted((note for note in draft.notes if note.outcome == outcome), key=lambda note: note.place)
        yield from [heading] if notes else ()
        for note in notes:
            yield f"  {_line(note)}"
            yield from (f"    - {one_line(detail, 500)}" for detail in note.details)
    yield from _ABOUT_JOBS if "jobs" in draft.settings else ()


@click.command()
@click.option(
    "--repo", type=click.Path(path_type=Path, exists=True, file_okay=False), default=".", help="The checkout."
)
@click.option("--preset", type=click.Choice(preset_names()), default="default", show_default=True)
@click.option("--force", is_flag=True, help="Replace a rule file that is there.")
@json_flag
def command(repo: Path, preset: str, force: bool, as_json: bool) -> None:
    """Write a first .github/pullwright.yaml from the workflows, CODEOWNERS, labeler and stale settings.

    It carries over what maps exactly, lists what it did with each, and changes no other file.
    """
    target = repo / RULE_FILE
    if (target.exists() or target.is_symlink()) and not force:
        raise CommandFailed(f"{target} is already there; give --force to replace it")
    with reporting_bad_files():
        draft = draft_for(repo, preset)
        report = list(_report(draft))
        text = draft.text(report)
        build_rules(RuleFiles(str(target), text.encode()))
    try:
        target.parent.mkdir(exist_ok=True)
        # This replaces a symbolic link, which could lead out of the checkout.
        with atomic_write(target) as file:
            file.write(text.encode())
    except OSError as error:
        raise BadInput(f"cannot write {target}: {error.strerror}") from None
    for line in report:
        click.echo(line, err=True)
    if as_json:
        print_json(
            {
                "file": str(target),
                "labels": list(draft.settings.get("labels", ())),
                "jobs": list(draft.settings.get("jobs", ())),
                "left_out": [_line(note) for note in draft.notes if note.outcome != "carried over"],
                "notes": [vars(note) | {"place": str(note.place)} for note in draft.notes],
            }
        )
    else:
        click.echo(f"Wrote {target}.")
        click.echo("Edit it, run `pullwright check`, and commit it to the default branch.")

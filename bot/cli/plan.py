"""`pullwright plan`: the bot's decision for a change in git, a live pull request, or a saved snapshot."""

import re
from collections.abc import Iterator
from dataclasses import replace
from json import detect_encoding
from pathlib import Path
from typing import Any

import click

from bot.cli.output import BadInput, extends_option, json_flag, print_json, reporting_bad_files
from bot.config.loader.document import read_bytes
from bot.config.rules.inheritance import build_rules
from bot.config.rules.schema import RULE_FILE
from bot.git import GitError
from bot.model.plan import Plan
from bot.policy.commands.syntax import Command, read_commands
from bot.policy.decide import decide
from bot.service.pulls.offline import Case, ChangeDetails, case_from_git, load_case, rule_files
from bot.text.escape import one_line
from bot.text.phrases import count, plain

_PULL = re.compile(r"(?:https?://[^/]+/)?([\w.-]+/[\w.-]+)(?:/pull/|#)(\d{1,9})(?:[/?#].*)?")
_FILE = click.Path(path_type=Path, dir_okay=False)


def _comment(path: Path | None) -> list[Command]:
    if path is None:
        return []
    raw = read_bytes(path)
    commands, intricate = read_commands(raw.decode(detect_encoding(raw), "replace"))
    if intricate:
        raise BadInput(f"{path}: the text nests too much to be searched for commands")
    return [
        command
        for command in commands
        if command.name and (command.place == "paragraph" or (command.is_stop and command.place != "unclear"))
    ]


def _as_json(plan: Plan, commands: list[Command], with_gates: bool) -> dict[str, Any]:
    gates = [
        {
            "name": gate.name,
            "state": gate.state,
            "required": gate.required,
            "summary": gate.summary,
            "next_step": gate.next_step,
            "rule": gate.place and str(gate.place),
        }
        for gate in plan.gates
    ]
    return {
        "size": {"lines": plan.size and plan.size.lines, "label": plan.size and plan.size.label},
        "labels": sorted(label.name for label in plan.labels if label.present),
        "jobs": list(plan.jobs),
        "owners": plan.owners,
        "commands": [{"name": command.typed, "args": command.args} for command in commands],
        "unanswered": [question.key for question in plan.questions],
        **({"gates": gates, "ready": plan.ready} if with_gates else {}),
    }


def _print(plan: Plan, commands: list[Command], with_gates: bool) -> None:
    def rule(place: object) -> str:
        return f"  [{place}]" if place else ""

    sections = {
        "Size": [f"{count(plan.size.lines, 'line')} counted"] if plan.size else [],
        "Labels": [
            f"{one.name}: {plain(one.reason, 1000)}{rule(one.place)}" for one in plan.labels if one.present
        ],
        "Jobs": list(plan.jobs),
        "Owners": [f"{one_line(path)}: {' '.join(owners)}" for path, owners in plan.owners.items() if owners],
        "Commands": [one_line(f"/{command.typed} {command.rest}") for command in commands],
        "Gates": [
            f"{gate.state:8}{gate.name}: {plain(f'{gate.summary}. {gate.next_step}', 1000)}{rule(gate.place)}"
            for gate in plan.gates
            if with_gates
        ],
        "Left undecided, for want of GitHub's answer": sorted(
            {
                f"whether the author is in {one.subject}"
                for one in plan.questions
                if one.kind == "member" and not one.fresh
            }
        ),
    }
    for heading, lines in sections.items():
        if lines:
            click.echo("\n  ".join([click.style(heading, bold=True), *lines]))


def _case(
    url: str | None,
    replay: Path | None,
    repo: Path | None,
    refs: tuple[str | None, str],
    change: ChangeDetails,
) -> Case:
    base, head = refs
    if sum(map(bool, (url, replay, repo or base))) != 1 or (repo and not base):
        raise click.UsageError(
            "give a pull request's URL, or --base REF for a change in this checkout, or --replay FILE"
        )
    if replay:
        return load_case(replay)
    if base:
        try:
            return case_from_git(repo or Path(), base, head, change)
        except GitError as error:
            raise BadInput(str(error)) from None
    if not (match := _PULL.fullmatch(url or "")):
        raise BadInput(f"{url} is not a pull request; write https://HOST/OWNER/REPO/pull/N or OWNER/REPO#N")
    from bot.cli.plan_live import live_case

    return live_case(match[1], int(match[2]))


def _left_out(case: Case, folder: Path, own_rules: bool) -> Iterator[str]:
    """Yield warnings about edits in the checkout that a plan from git does not cover."""
    pull, edited = case.snapshot.pull, folder / RULE_FILE
    if not own_rules and edited.is_file() and rule_files(edited).content != case.rules.content:
        yield f"The rules are those committed on {pull.base}. To try this checkout's, add --rules {edited}"
    if not pull.file_count:
        yield f"No file differs from {pull.base}. Only what is committed counts."


@click.command()
@click.argument("url", required=False)
@click.option("--repo", type=click.Path(path_type=Path), help="A git repository. Default: this folder.")
@click.option("--base", help="The branch to land on. The rules come from it.")
@click.option("--head", default="HEAD", show_default=True, help="The change.")
@click.option("--rules", type=_FILE, help="Use this rule file instead.")
@extends_option
@click.option("--title", help="The pull request's title. Default: the head's subject.")
@click.option("--body", default="", help="Its description.")
@click.option("--author", default="author", help="Its opener's login.")
@click.option("--label", "labels", multiple=True, help="A label that it has.")
@click.option("--draft", is_flag=True, help="It is a draft.")
@click.option("--fork", is_flag=True, help="Its branch is in a fork.")
@click.option("--first-time", is_flag=True, help="It is its opener's first contribution.")
@click.option("--comment", type=_FILE, help="List the commands in this comment.")
@click.option("--save", type=_FILE, help="Write the snapshot and its rules to this file.")
@click.option("--replay", type=_FILE, help="Decide again, offline, from a file that --save wrote.")
@json_flag
def command(
    url: str | None,
    repo: Path | None,
    base: str | None,
    head: str,
    rules: Path | None,
    extended: dict[str, Path],
    comment: Path | None,
    save: Path | None,
    replay: Path | None,
    as_json: bool,
    **change: Any,
) -> None:
    """Show what the bot would do for a change, and why. Writes nothing to GitHub.

    With --base it works from git alone. With URL it reads a live pull request, as the App.
    """
    with reporting_bad_files():
        case = _case(url, replay, repo, (base, head), ChangeDetails(**change))
        for note in _left_out(case, repo or Path(), bool(rules)) if base else ():
            click.echo(one_line(note, 1000), err=True)
        if rules:
            case = Case(replace(case.snapshot, rule_problems=()), rule_files(rules))
        for reference, path in extended.items():
            case = replace(case, rules=case.rules.with_file(reference, read_bytes(path)))
        # Rules that a server follows, or that a snapshot was saved with, are taken as they were then.
        in_force = build_rules(case.rules, stored=not (base or rules))
        plan, commands = decide(case.snapshot, in_force), _comment(comment)
    if save:
        try:
            case.save(save)
        except OSError as error:
            raise BadInput(f"cannot write {save}: {error.strerror}") from None
    # Git knows nothing of reviews, signatures or runs, so from git alone the gates would all be guesses.
    with_gates = case.snapshot.pull.number != 0
    if as_json:
        print_json(_as_json(plan, commands, with_gates))
    else:
        _print(plan, commands, with_gates)

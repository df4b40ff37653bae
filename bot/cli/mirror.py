"""`pullwright mirror`: the sync between two git repositories, which needs no GitHub and no server."""

import functools
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import click

from bot.cli import mirror_convert
from bot.cli.mirror_pauses import PauseGuard, PushPaused
from bot.cli.output import CommandFailed, json_flag, print_json, reporting_bad_files
from bot.config.loader.ref_names import is_ref_name
from bot.config.mirror.globs import check_mirror_glob
from bot.config.mirror.schema import MirrorConfig, load_mirror
from bot.mirror import Mirror, MirrorError, default_cache_dir
from bot.mirror.errors import FutureBranch
from bot.mirror.remedies import runnable
from bot.model.mirror import (
    Difference,
    Exported,
    Imported,
    ImportState,
    PendingState,
    PullChange,
    Refusal,
)


@dataclass(frozen=True)
class _Report:
    fields: dict[str, Any]
    lines: list[str]
    failure: str | None = None


def _say(lines: Iterable[str], to_stderr: bool) -> None:
    """Print lines with control characters escaped, since subjects and file names are other people's text."""
    for line in lines:
        click.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=to_stderr)


def _delivery_lines(result: Exported) -> list[str]:
    lines = [f"pushed the tag {name}" for name in result.tags]
    lines += [f"skipped {commit[:12]}; its changes will go with the next commit" for commit in result.skipped]
    if proposal := result.proposal:
        where = proposal.url or f"the branch {proposal.branch}, for a pull request into {proposal.base}"
        lines.append(f"{proposal.head[:12]} waits in {where}: {proposal.title}")
    return lines


def _export_lines(exported: Exported) -> list[str]:
    return [
        *(
            f"exported {c.internal_commit[:12]} as {c.public_commit[:12]}: {c.subject}"
            for c in exported.commits
        ),
        *(
            f"pull request #{pull.number} landed at {pull.head[:12]}"
            + ("" if pull.merged else ", without its edits to public-only files, which no longer apply")
            for pull in exported.landed
        ),
        *(f"pull request #{r.number} was reverted by {r.public_commit[:12]}" for r in exported.reverts),
        *_delivery_lines(exported),
    ]


def _difference_lines(differences: Iterable[Difference]) -> list[str]:
    return [f"{difference.kind.replace('_', ' '):<14}{difference.path}" for difference in differences]


def _refusal(error: MirrorError) -> _Report:
    about = {"kind": error.kind, "message": str(error), "public_reason": error.public_reason}
    fields = {"error": about | {"retryable": error.retryable}, **asdict(error.exported)}
    fields["differences"] = [asdict(difference) for difference in error.differences]
    return _Report(fields, _export_lines(error.exported) + _difference_lines(error.differences), str(error))


def _paused(stop: PushPaused) -> _Report:
    about = {"kind": "paused", "message": str(stop), "public_reason": stop.public_reason, "retryable": True}
    return _Report({"error": about, **asdict(Exported()), "differences": []}, [], str(stop))


@click.group()
def command() -> None:
    """Sync a public repository and a folder of an internal one, as a mirror FILE describes.

    They need no server. If PULLWRIGHT_CONFIG's server file names FILE, they keep to `pullwright pause`.
    """


command.add_command(mirror_convert.command)


def _combined(reports: dict[str, _Report]) -> _Report:
    """Merge several branches' reports into one. Lists are joined; any other field is the first branch's."""
    fields: dict[str, Any] = {}
    for report in reports.values():
        for key, value in report.fields.items():
            is_list = isinstance(value, list | tuple)
            fields[key] = [*fields.get(key, ()), *value] if is_list else fields.get(key, value)
    fields["branches"] = {name: {"ok": not one.failure, **one.fields} for name, one in reports.items()}
    lines = [f"{name}: {line}" for name, report in reports.items() for line in report.lines]
    failures = [f"{name}: {report.failure}" for name, report in reports.items() if report.failure]
    return _Report(fields, lines, "\n".join(failures) or None)


def _without_missing_token(config: MirrorConfig) -> MirrorConfig:
    """Drop a public token that cannot be read: an export to a folder can do without the public side."""
    with suppress(ValueError):
        if config.public.token and config.public.token.read():
            return config
    return config.model_copy(update={"public": config.public.model_copy(update={"token": None})})


def _empty_folder(_context: click.Context, _parameter: click.Parameter, folder: Path | None) -> Path | None:
    if folder and folder.is_dir() and any(folder.iterdir()):
        raise click.BadParameter(f"{folder} is not empty; give a new or empty folder")
    if folder and folder.is_symlink() and not folder.exists():
        raise click.BadParameter(f"{folder} is a link to nothing; give a new or empty folder")
    return folder


def _subcommand(
    name: str, *, every_branch: bool = False
) -> Callable[[Callable[..., _Report]], click.Command]:
    """Make a `mirror` subcommand from a function, adding the file, the common options and the output."""
    default = "all of them" if every_branch else "public.branch"

    def decorate(action: Callable[..., _Report]) -> click.Command:
        @command.command(name)
        @click.argument("file", type=click.Path(path_type=Path))
        @click.option(
            "--branch", metavar="NAME", help=f"Which mirrored branch, by its public name. Default: {default}."
        )
        @click.option(
            "--cache-dir", type=click.Path(file_okay=False, path_type=Path), help="Where to keep copies."
        )
        @click.option("--dry-run", is_flag=True, help="Check everything, and push nothing.")
        @click.option("--ignore-pause", is_flag=True, help="Push even if the server's mirror is paused.")
        @json_flag
        @functools.wraps(action)
        def run(
            file: Path,
            branch: str | None,
            cache_dir: Path | None,
            dry_run: bool,
            ignore_pause: bool,
            as_json: bool,
            **options: Any,
        ) -> None:
            with reporting_bad_files():
                config = load_mirror(file)
            if branch and not config.internal_branch(branch):
                choices = ", ".join([config.public.branch, *config.branches])
                raise click.BadParameter(f"choose from {choices}", param_hint="--branch")
            if options.get("to_folder"):
                config, branch = _without_missing_token(config), branch or config.public.branch
            cache, guard = cache_dir or default_cache_dir(), PauseGuard(file, name == "import", ignore_pause)
            names, reports = [branch or config.public.branch], {}
            # If a side cannot be read, the command itself says so.
            with suppress(MirrorError):
                config = Mirror(config, cache).with_matched_branches()
            if every_branch and not branch:
                names = list(config.public_branches)
            for each in names:
                mirror = Mirror(config, cache, branch=each, dry_run=dry_run, guard=guard)
                try:
                    reports[each] = action(mirror, **options)
                except FutureBranch as error:
                    reports[each] = _refusal(error) if branch else _Report({}, [str(error)])
                except MirrorError as error:
                    reports[each] = _refusal(error)
                except PushPaused as stop:
                    reports[each] = _paused(stop)
                if failure := reports[each].failure:
                    reports[each] = replace(reports[each], failure=runnable(failure, file, config, each))
            report = _combined(reports) if len(names) > 1 else reports[names[0]]
            _say([*report.lines, *["dry run: nothing was pushed"] * dry_run], to_stderr=as_json)
            if as_json:
                print_json({"ok": report.failure is None, "dry_run": dry_run, **report.fields})
            if report.failure:
                raise CommandFailed(report.failure)

        return run

    return decorate


@_subcommand("export", every_branch=True)
@click.option(
    "--init", is_flag=True, help="Make the first export of each branch that has none, as one commit."
)
@click.option(
    "--to-folder",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_empty_folder,
    metavar="DIR",
    help="Write what would be public into a new or empty folder, and push nothing.",
)
def export(mirror: Mirror, init: bool, to_folder: Path | None) -> _Report:
    """Publish new internal commits."""
    if to_folder:
        from bot.text.phrases import count

        files = mirror.export_to_folder(to_folder)
        return _Report({"files": files}, [f"exported {count(len(files), 'file')} to {to_folder}"])
    exported = mirror.export(init=init)
    return _Report(asdict(exported), _export_lines(exported) or ["nothing to export"])


_mark_conflicts = click.option(
    "--mark-conflicts",
    is_flag=True,
    help="Put a change that conflicts on an internal branch, to settle there.",
)


def _imported(imported: Imported, what: str) -> _Report:
    commit = (imported.internal_commit or imported.public_commit or "")[:12]
    line = {
        ImportState.IMPORTED: f"imported {what} as {commit}; the next export lands it",
        ImportState.IN_REVIEW: f"{what} waits for review on {imported.review_branch}, at {commit}",
        ImportState.PUBLIC_ONLY: f"{what} changes only public-only files, and was merged as {commit}",
        ImportState.ALREADY_DONE: "nothing to import",
    }[imported.state]
    if imported.conflicts:
        files = ", ".join(imported.conflicts)
        line = f"{what} waits on {imported.review_branch}; settle the conflicts in {files} there, and land it"
    return _Report(asdict(imported), [line])


def _ref(_context: click.Context, _parameter: click.Parameter, ref: str | None) -> str | None:
    if ref is not None and (ref.startswith("+") or not is_ref_name(ref)):
        raise click.BadParameter("give a branch or a full ref, such as refs/pull/12/head")
    return ref


def _sha(_context: click.Context, _parameter: click.Parameter, sha: str | None) -> str | None:
    if sha is not None and not re.fullmatch(r"[0-9a-fA-F]{40}", sha):
        raise click.BadParameter("give all 40 digits of the commit id; a short one can be forged")
    return sha and sha.lower()


@_subcommand("import")
@click.option(
    "--pr", "number", required=True, type=click.IntRange(1, 10**10), metavar="N", help="The pull request."
)
@click.option("--ref", callback=_ref, help="Its ref in the public repository. Default: refs/pull/N/head.")
@click.option("--sha", callback=_sha, help="Refuse unless REF is at this commit.")
@click.option("--title", default="", help="Its title. Without one, the message comes from its commits.")
@click.option("--body", default="", help="Its description, used with --title.")
@click.option(
    "--origin", default="", metavar="OWNER:BRANCH", help="Where it comes from, for the merge's subject."
)
@_mark_conflicts
def import_(
    mirror: Mirror,
    ref: str | None,
    number: int,
    sha: str | None,
    title: str,
    body: str,
    origin: str,
    mark_conflicts: bool,
) -> _Report:
    """Bring a pull request into the internal repository."""
    ref = ref or f"refs/pull/{number}/head"
    commit = mirror.resolve(ref)
    if commit is None or (sha and sha != commit):
        detail = f"{ref} is at {commit}, not {sha}" if commit else f"the public repository has no ref {ref}"
        raise MirrorError(Refusal.WRONG_COMMIT, detail, "The pull request is not at the approved commit.")
    imported = mirror.import_pull(
        PullChange(number, commit, ref, title, body, origin), mark_conflicts=mark_conflicts
    )
    return _imported(imported, f"pull request #{number}")


@_subcommand("absorb")
@_mark_conflicts
def absorb(mirror: Mirror, mark_conflicts: bool) -> _Report:
    """Bring in public commits that bypassed the mirror."""
    return _imported(mirror.absorb(mark_conflicts=mark_conflicts), "the drift")


@_subcommand("follow", every_branch=True)
@_mark_conflicts
def follow(mirror: Mirror, mark_conflicts: bool) -> _Report:
    """Update the internal copy of a public source of truth."""
    result = mirror.follow(mark_conflicts=mark_conflicts)
    lines = [
        f"imported {c.public_commit[:12]} as {c.internal_commit[:12]}: {c.subject}" for c in result.commits
    ]
    fields = {key: value for key, value in asdict(result).items() if key not in ("landed", "reverts")}
    return _Report(fields, lines + _delivery_lines(result) or ["nothing to import"])


def _globs(_context: click.Context, _parameter: click.Parameter, globs: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(map(check_mirror_glob, globs))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@_subcommand("adopt")
@click.option(
    "--prefer", type=click.Choice(["internal", "public"]), help="The side that wins where they differ."
)
@click.option(
    "--take-public", multiple=True, callback=_globs, metavar="GLOB", help="Public wins at these paths."
)
@click.option(
    "--take-internal", multiple=True, callback=_globs, metavar="GLOB", help="Internal wins at these."
)
def adopt(
    mirror: Mirror,
    prefer: Literal["internal", "public"] | None,
    take_public: tuple[str, ...],
    take_internal: tuple[str, ...],
) -> _Report:
    """Start mirroring two repositories that both exist."""
    adopted = mirror.adopt(prefer, take_public, take_internal)
    if adopted.review_branch:
        outcome = f"land {adopted.review_branch}, then run this command again"
    elif commit := adopted.public_commit or adopted.internal_commit:
        outcome = f"recorded a baseline in {commit[:12]}"
    else:
        outcome = "the mirror has a baseline already; nothing to adopt"
    return _Report(asdict(adopted), [*_difference_lines(adopted.differences), outcome])


@_subcommand("verify", every_branch=True)
def verify(mirror: Mirror) -> _Report:
    """Say whether the two sides agree, file by file."""
    from bot.text.phrases import count

    verified = mirror.verify()
    lines = _difference_lines(verified.differences)
    if not lines:
        return _Report(asdict(verified), ["the two sides agree"])
    hint = "`mirror export --dry-run` tells an export that is due from drift"
    return _Report(asdict(verified), lines, f"the two sides differ in {count(len(lines), 'file')}; {hint}")


@_subcommand("pending", every_branch=True)
@click.option("--prune", is_flag=True, help="Delete the branches of changes that landed or were abandoned.")
def pending(mirror: Mirror, prune: bool) -> _Report:
    """Push pending internal changes to test_NUMBER branches."""
    changes = mirror.sync_pending()
    for change in changes if prune else ():
        if change.state in (PendingState.LANDED, PendingState.ABANDONED):
            mirror.remove_pending(change.number)
    lines = [f"{change.branch} {change.state}: {change.problem or change.title}" for change in changes]
    failure = "some changes were not pushed" if any(change.problem for change in changes) else None
    return _Report(
        {"pending": [asdict(change) for change in changes]}, lines or ["nothing is pending"], failure
    )

"""The checks on a mirror: that both sides answer and take pushes, and that no branch rule is in the way."""

import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bot.config.mirror.schema import MirrorConfig, MirrorSide
from bot.git import GitError, Remote, Repository
from bot.git.objects import is_full_id
from bot.git.repository import environment
from bot.github import inspection
from bot.github.errors import GitHubError
from bot.mirror import MirrorError
from bot.mirror.http import HttpFailure
from bot.mirror.lfs.stores import try_server
from bot.mirror.sides import pinned_ref, remote_for
from bot.model.apps import Protection, Ruleset
from bot.service.doctor.app import TRY_AGAIN
from bot.service.doctor.finding import Finding
from bot.service.runtime.context import RepoContext

SECONDS = 45
MAX_MATCHED_BRANCHES = 10
# The mirror neither deletes nor rewrites a mirrored branch.
_HARMLESS = {"creation", "deletion", "non_fast_forward", "copilot_code_review", "tag_name_pattern"}
# It pushes straight to the branch: unsigned commits, among them merges, that no check has seen.
_FATAL = {
    "update", "pull_request", "merge_queue", "required_status_checks", "required_deployments",
    "required_signatures", "required_linear_history", "workflows", "code_scanning",
}  # fmt: skip


def _git(folder: str, remote: Remote, *args: str) -> str:
    """Run git with a short timeout. `Repository.run` would wait a quarter of an hour for a silent host."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment(remote.settings()),
            timeout=SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"no answer in {SECONDS} seconds") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip().partition("\n\n")[0])
    return done.stdout.decode(errors="replace")


def side(
    repo: str,
    file: Path | None,
    config: MirrorConfig,
    name: str,
    pushes: bool,
    token: str | None = None,
    *,
    has_lfs: bool = False,
) -> Finding:
    """Check that a mirror's `public` or `internal` side answers, and takes pushes if it must. This blocks."""
    endpoint: MirrorSide = getattr(config, name)
    subject, step, pushes = f"{repo}, {name} side", "read", pushes and not endpoint.pin
    branches = config.public_branches if name == "public" else tuple(config.branch_pairs.values())
    wanted = [pinned_ref(endpoint.pin)] if endpoint.pin else [f"refs/heads/{branch}" for branch in branches]
    try:
        with tempfile.TemporaryDirectory(prefix="pullwright-doctor-") as folder:
            Repository.create(Path(folder))
            remote = remote_for(endpoint, token)
            refs = _git(folder, remote, "ls-remote", "--", remote.url, *wanted).split()
            if pushes:
                step = "pushed to"
                # A host checks the right to push before it lists its refs. A dry run then sends nothing.
                _git(folder, remote, "push", "--dry-run", "--", remote.url, ":refs/pullwright/no-such-ref")
    except (GitError, MirrorError, OSError) as error:
        remedy = (
            "Give the App Contents: Read and write on this repository."
            if token and step != "read"
            else f"Check `{name}.url` in the mirror file, the way to that host, and `token`, or `ssh_key` "
            "and `known_hosts`."
        )
        return Finding("mirror", subject, "problem", f"it cannot be {step}: {error}", remedy)
    # A host does not list commits, so only the first sync can tell whether it has a pinned one.
    if endpoint.pin and not is_full_id(endpoint.pin) and wanted[0] not in refs:
        return Finding("mirror", subject, "problem", f"it has no tag {endpoint.pin}", f"Mend `{name}.pin`.")
    if not endpoint.pin and (absent := [branch for branch in branches if f"refs/heads/{branch}" not in refs]):
        start = name == "public" and config.source_of_truth == "internal"
        remedy = (
            f"Start it with `pullwright mirror export {shlex.quote(str(file))} --init`."
            if start
            else "Mend the mirror file's branches."
        )
        return Finding("mirror", subject, "problem", f"it has no branch {', '.join(absent)}", remedy)
    try:
        if endpoint.lfs_url or has_lfs:
            try_server(remote_for(endpoint) if endpoint.lfs_url else remote, endpoint.lfs_url)
    except (HttpFailure, MirrorError, OSError) as error:
        remedy = f"Check `{name}.lfs_url` and `{name}.token` in the mirror file."
        return Finding("mirror", subject, "problem", f"its Git LFS server cannot be used: {error}", remedy)
    return Finding("mirror", subject, "ok", "it can be read" + (" and pushed to" if pushes else ""))


async def uses_lfs(context: RepoContext, commit: str) -> bool:
    """Tell whether a repository tracks files with Git LFS. Many hosts have no server for it."""
    files = await context.files(commit, ".gitattributes") if commit else {}
    return any(b"filter=lfs" in content for content in files.values() if content)


def matched_branches(config: MirrorConfig, token: str | None) -> list[str]:
    """Return the public branches that the patterns match, the highest versions only. This blocks."""
    if not config.branch_patterns:
        return []
    try:
        with tempfile.TemporaryDirectory(prefix="pullwright-doctor-") as folder:
            Repository.create(Path(folder))
            remote = remote_for(config.public, token)
            rows = _git(folder, remote, "ls-remote", "--heads", "--sort=-v:refname", "--", remote.url)
    except (GitError, MirrorError, OSError):
        return []  # `side` says why.
    names = (row.partition("refs/heads/")[2] for row in rows.split("\n"))
    matched = [name for name in names if name not in config.branch_pairs and config.internal_branch(name)]
    return matched[:MAX_MATCHED_BRANCHES]


def judge_rules(
    subject: str, url: str, rulesets: list[Ruleset], classic: Protection | None
) -> Iterator[Finding]:
    for ruleset in rulesets:
        if ruleset.bypassed or not (rules := sorted(set(ruleset.rules) - _HARMLESS)):
            continue
        named = f"the ruleset {ruleset.name!r} ({', '.join(rules)})"
        remedy = f"Add the App to that ruleset's bypass list with Always allow: {url}/settings/rules."
        if ruleset.bypassed is None:
            yield Finding(
                "branch-rules",
                subject,
                "unknown",
                f"GitHub does not say if the App may bypass {named}",
                remedy,
            )
        elif _FATAL.intersection(rules):
            yield Finding("branch-rules", subject, "problem", f"{named} stops the mirror's pushes", remedy)
        else:
            yield Finding("branch-rules", subject, "warning", f"{named} may stop some pushes", remedy)
    replace = f"replace it, at {url}/settings/branches, with a ruleset that the App may bypass."
    if classic and classic.obstacles:
        said = f"its protection stops the mirror's pushes: {'; '.join(classic.obstacles)}"
        yield Finding(
            "branch-rules", subject, "problem", said, f"Exempt the App where a setting allows, or {replace}"
        )
    elif classic and not classic.complete:
        said = "it has classic protection, which the App may not read"
        remedy = f"Give the App Administration: Read-only and run this again, or {replace}"
        yield Finding("branch-rules", subject, "unknown", said, remedy)


async def branch_rules(context: RepoContext, url: str, branch: str) -> list[Finding]:
    name, client = context.known.name, context.client
    subject = f"{name}, branch {branch}"
    try:
        rulesets = await inspection.rulesets(client, name, branch)
        classic = await inspection.protection(client, name, branch, context.app_id)
    except GitHubError as error:
        return [Finding("branch-rules", subject, "unknown", str(error), TRY_AGAIN)]
    fine = Finding("branch-rules", subject, "ok", "none stops the mirror's pushes")
    return list(judge_rules(subject, url, rulesets, classic)) or [fine]

"""Reads workflows and their repositories, chooses the one to convert, and finds its import."""

import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from bot.mirror.convert import globs
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent

NO_REPOSITORY = "https://public.invalid/none.git"

_ORIGINS = ("git.origin", "git.github_origin", "git.gitlab_origin")
_PULL_ORIGINS = ("git.github_pr_origin", "git.gitlab_mr_origin", "git.gerrit_origin")
_DESTINATIONS = ("git.destination", "git.github_destination")
_REVIEW_DESTINATIONS = ("git.github_pr_destination", "git.gitlab_mr_destination", "git.gerrit_destination")
_VERSION = re.compile(r"v?\d+(\.\d+){2}[\w.+-]*")
# Arguments that change neither the files nor what is told about them.
_CONNECTION = "credentials github_host_name partial_fetch primary_branch_migration repo_id integrates"
_HARMLESS = (
    "description reversible_check reversible_check_ignore_files check_last_rev_state change_identity "
    "smart_prune migrate_noop_changes"
)


class WhichWorkflow(Exception):
    """The caller has to name a workflow, or has named one that does not exist."""


@dataclass
class Location:
    url: str
    branch: str
    pull_request: dict[str, str] | None = None
    """For a destination that is reached through a pull request, the settings of that."""
    pin: str = ""

    @property
    def settings(self) -> dict[str, str]:
        return {"url": self.url, **({"pin": self.pin} if self.pin else {"branch": self.branch})}


def _argument(call: Any, index: int, name: str) -> Any:
    """Return an argument without checking the others, which matter only if this workflow is converted."""
    if not isinstance(call, Call):
        return None
    return call.args[index] if index < len(call.args) else call.kwargs.get(name)


def _address(call: Any) -> str:
    """Return a repository's URL without what differs between two spellings of it."""
    url = re.sub(r"^(\w+://)?([^@/]+@)?|(\.git)?/*$", "", str(_argument(call, 0, "url") or ""))
    return url.lower().replace(":", "/")


class Workflow:
    def __init__(self, call: Call) -> None:
        self.call, self.name = call, str(_argument(call, 0, "name"))
        self.origin, self.destination = _argument(call, 1, "origin"), _argument(call, 2, "destination")
        self.mode = _argument(call, 7, "mode") or "SQUASH"
        self.takes_pulls = getattr(self.origin, "name", "") in _PULL_ORIGINS
        self.goes_to_review = getattr(self.destination, "name", "") in _REVIEW_DESTINATIONS
        self.is_sync = self.mode in ("SQUASH", "ITERATIVE") and not self.takes_pulls

    def arguments(self, findings: ConversionReport) -> SimpleNamespace:
        given = self.call.take(
            _HARMLESS,
            **{"name": str, "origin": Call, "destination": Call, "authoring": Call, "transformations": []},
            **{"origin_files": None, "destination_files": None, "mode": "SQUASH", "set_rev_id": True},
            **{"custom_rev_id": "", "experimental_custom_rev_id": "", "checkout": True},
            **{"after_migration": [], "after_workflow": [], "ask_for_confirmation": False},
        )
        if not given.checkout:
            raise NoEquivalent(self.call, "has no equivalent for `checkout = False`")
        if given.ask_for_confirmation:
            why = "asks before each push, and the mirror would not; drop that, and look with `--to-folder`"
            findings.problems.append(NoEquivalent(self.call, why).problem)
        for key in ("after_migration", "after_workflow"):
            if getattr(given, key):
                findings.note(self.call, f"has `{key}`, which is left out")
        return given

    def files(self, findings: ConversionReport) -> tuple[list[str], list[str]]:
        """Return the globs of the origin and of the destination."""
        values = _argument(self.call, 5, "origin_files"), _argument(self.call, 6, "destination_files")
        return globs.translate(self.call, values[0], findings), globs.translate(
            self.call, values[1], findings
        )

    @property
    def vendors(self) -> bool:
        """Whether it fills one folder from a whole repository, as a copy of another project does."""
        try:
            origin, destination = map(globs.common_folder, self.files(ConversionReport()))
        except NoEquivalent:
            return False
        return bool(destination) and not origin

    def returns(self, other: "Workflow") -> bool:
        """Tell whether this workflow brings changes back from where another one sends them."""
        if self is other or not other.is_sync or not _address(self.origin):
            return False
        # An export often reads a local checkout, under another address than its import writes to.
        comes_home = self.takes_pulls or _address(self.destination) == _address(other.origin)
        return comes_home and _address(self.origin) == _address(other.destination)


def choose(workflows: list[Workflow], name: str | None) -> Workflow:
    """Return the workflow to convert. Naming an import chooses its export."""

    def export_of(one: Workflow) -> Workflow:
        is_import = not one.is_sync or one.vendors
        exports = [other for other in workflows if is_import and one.returns(other) and not other.vendors]
        return exports[0] if len(exports) == 1 else one

    by_name = {one.name: export_of(one) for one in workflows}
    choices = list(dict.fromkeys(one for one in by_name.values() if one.is_sync)) or workflows
    if chosen := by_name.get(name or "default"):
        return chosen
    if not name and len(choices) == 1:
        return choices[0]
    start = f"there is no workflow `{name}`" if name else "there are several workflows"
    raise WhichWorkflow(f"{start}; give --workflow with one of: {', '.join(one.name for one in choices)}")


def _url(call: Call, url: str, option: str) -> str:
    if re.match(r"(?!https?://|ssh://|file://)[\w+.-]+(://|::)|.*\$\{", url):
        raise NoEquivalent(call, f"has an address that plain git cannot reach; give another with {option}")
    if not (re.search("[:/]", url) or (url and Path(url).is_dir())):
        raise NoEquivalent(call, f"has `{url}` in place of an address; give one with {option}")
    return url if ":" in url else str(Path(url).absolute())


def _branch(call: Call, ref: str) -> str:
    if re.fullmatch(r"[0-9a-f]{40}|refs/(?!heads/).*|.*\$\{.*", ref):
        raise NoEquivalent(call, f"names `{ref}`, and the mirror needs a branch")
    return ref.removeprefix("refs/heads/")


def _stand_in(call: Call, url: str | None, option: str, findings: ConversionReport) -> Location:
    if not call.name.startswith(("folder.", "piper.")):
        raise NoEquivalent(call)
    call.take()
    if not url and call.name == "folder.destination" and option == "--public-url":
        findings.note(call, "is `mirror export --to-folder`; `public.url` is only a placeholder")
        return Location(NO_REPOSITORY, "main")
    if not url:
        raise NoEquivalent(call, f"names no git repository; give one with {option}")
    findings.note(call, "names no branch; `main` is assumed")
    return Location(url, "main")


def origin(call: Call, url: str | None, option: str, findings: ConversionReport) -> Location:
    """Read an origin. `url`, which the command line gives as `option`, replaces its address."""
    if call.name not in _ORIGINS:
        return _stand_in(call, url, option, findings)
    harmless = f"{_CONNECTION} describe_version excluded_submodules include_branch_commit_logs enable_lfs"
    given = call.take(harmless, url=str, ref="", submodules="NO", first_parent=True)
    if given.submodules != "NO":
        raise NoEquivalent(call, "has no equivalent for copying the files of submodules")
    if not given.first_parent:
        findings.note(call, "has `first_parent = False`; the mirror makes one commit of a merge")
    if given.ref in ("", "HEAD", "${COPYBARA_CONTEXT_REFERENCE}"):
        given.ref = "main"
        findings.note(call, "names no branch; `main` is assumed")
    url = url or _url(call, given.url, option)
    if _VERSION.fullmatch(given.ref):
        findings.note(call, f"names `{given.ref}`, which is taken as a tag; if it is not, write `branch`")
    elif not re.fullmatch(r"[0-9a-f]{40}|refs/tags/[^$]+", given.ref):
        return Location(url, _branch(call, given.ref))
    return Location(url, "", pin=given.ref.removeprefix("refs/tags/"))


def destination(call: Call, url: str | None, option: str, findings: ConversionReport) -> Location:
    """Read a destination, as `origin` does."""
    pull_request = None
    if call.name == "git.github_pr_destination":
        harmless = f"{_CONNECTION} update_description allow_empty_diff allow_empty_diff_merge_statuses"
        fields = dict.fromkeys(("pr_branch", "title", "body"), "")
        given = call.take(harmless, url=str, destination_ref="master", **fields, assignees=[], draft=False)
        branch, texts = given.destination_ref, {"title": given.title, "body": given.body}
        pull_request = {key: text for key, text in texts.items() if text.strip() and "${" not in text}
        lost = [key for key in ("pr_branch", *texts, "assignees", "draft") if getattr(given, key)]
        if lost := [key for key in lost if key not in pull_request]:
            findings.note(call, f"has `{'`, `'.join(lost)}`, which the mirror chooses for itself")
    elif call.name == "git.gerrit_destination":
        given = call.take(f"{_CONNECTION} change_id_policy", url=str, fetch=str, push_to_refs_for="")
        if given.push_to_refs_for not in ("", branch := given.fetch):
            raise NoEquivalent(call, "has no equivalent for `push_to_refs_for`")
        findings.note(call, "became `import_to: review`; give a `review.hook` that pushes to refs/for")
    elif call.name in _DESTINATIONS:
        given = call.take(f"{_CONNECTION} pr_branch_to_update delete_pr_branch", url=str, push="", fetch="")
        branch = given.fetch or given.push or "master"
        if (given.push or "master").removeprefix("refs/heads/") != branch.removeprefix("refs/heads/"):
            findings.note(call, f"pushes to another branch than `{branch}`; that became a pull request")
            pull_request = {}
    else:
        return _stand_in(call, url, option, findings)
    return Location(url or _url(call, given.url, option), _branch(call, branch), pull_request)

"""Fetches a commit's submodules for a job, which has no network of its own. All calls block.

`.gitmodules` is written by the pull request's author. So a submodule is fetched only from under an address
that the operator has allowed, with no credential, and no redirect is followed.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from bot.git import GitError, Remote, Repository
from bot.jobs.request import InfrastructureDown, Unrunnable

MAX_SUBMODULES = 100
MAX_NESTED = 4
_PLAIN_URL = re.compile(r"https?://[\w.-]+(:\d{1,5})?(/[\w~+-][\w.~+-]*|/\.[\w-][\w.-]*)+", re.ASCII)
_OVER_SSH = re.compile(r"(?:ssh://)?git@([\w.-]+)[:/]", re.ASCII)


@dataclass(frozen=True)
class Submodule:
    parent: str
    """The folder of the repository that names it, from the checkout. Empty for the checkout itself."""
    path: str
    """Its folder within `parent`."""
    name: str
    url: str
    commit: str


def allowed_url(written: str, parent_url: str, allowed: Collection[str]) -> str | None:
    """Turn a submodule's URL into one for HTTP. None unless it lies under an allowed address."""
    url = _OVER_SSH.sub(r"https://\1/", written, count=1).rstrip("/")
    if url.startswith(("./", "../")):
        scheme, _, rest = parent_url.partition("://")
        url = f"{scheme}://{posixpath.normpath(f'{rest}/{url}')}"
    plain = url.lower().removesuffix(".git") + "/"
    is_allowed = any(plain.startswith(prefix.lower().removesuffix(".git") + "/") for prefix in allowed)
    return url if is_allowed and _PLAIN_URL.fullmatch(url) else None


def _listed(repository: Repository, commit: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield the path, name, URL and commit of each submodule, except those marked `update = none`."""
    entries = repository.run("ls-tree", "-r", "-z", commit).decode(errors="replace").split("\0")
    links = {
        path: about.split()[2]
        for about, _, path in (e.partition("\t") for e in entries)
        if about[:6] == "160000"
    }
    if not links:
        return
    listing = repository.attempt("config", "--no-includes", "-z", "--list", "--blob", f"{commit}:.gitmodules")
    settings = dict(line.partition("\n")[::2] for line in listing.stdout.decode(errors="replace").split("\0"))
    sections = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
    for path, linked in links.items():
        section = sections.get(path, "")
        if not (url := settings.get(f"{section}.url")):
            raise Unrunnable(f".gitmodules gives no URL for the submodule {path[:100]}.")
        if settings.get(f"{section}.update") != "none":
            yield path, section.removeprefix("submodule."), url, linked


def _fetch(cache: Repository, url: str, commit: str, path: str) -> None:
    if not cache.missing(commit):
        return
    try:
        cache.run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--depth=1", "--", url,
                  f"+{commit}:refs/commits/{commit}", remote=Remote(url))  # fmt: skip
    except GitError as error:
        if error.is_missing_ref:
            raise Unrunnable(f"{url[:200]} has no commit {commit[:12]}, which {path} needs.") from error
        if re.search("could not read Username|not found|error: 30", str(error)):
            raise Unrunnable(f"The submodule {path} is private, moved or gone: {url[:200]}") from error
        raise InfrastructureDown(f"The submodule {path} could not be fetched.") from error


def fetch_all(
    repository: Repository, commit: str, url: str, allowed: Collection[str], cache: Repository
) -> list[Submodule]:
    """Fetch every submodule of a commit into `cache`, and list them with parents first."""
    found: list[Submodule] = []
    parents = [(repository, "", url, commit, 0)]
    for holder, folder, parent_url, parent_commit, depth in parents:
        for path, name, written, linked in _listed(holder, parent_commit):
            shown = posixpath.join(folder, path)[:100]
            if len(found) >= MAX_SUBMODULES or depth >= MAX_NESTED:
                raise Unrunnable(f"A job may have {MAX_SUBMODULES} submodules, nested {MAX_NESTED} deep.")
            if not (own_url := allowed_url(written, parent_url, allowed)):
                raise Unrunnable(
                    f"The operator's `submodules` do not allow the URL of the submodule {shown}."
                )
            _fetch(cache, own_url, linked, shown)
            found.append(Submodule(folder, path, name, own_url, linked))
            parents.append((cache, posixpath.join(folder, path), own_url, linked, depth + 1))
    return found

"""Makes, forks and deletes repositories, and reads and writes their refs."""

import asyncio
import re
from contextlib import suppress

from bot.demo.github.errors import Json
from bot.demo.github.hub import Hub
from bot.demo.github.objects import ZERO, Objects, Signature
from bot.demo.github.records import Account, Installation, Repo
from bot.demo.github.threads import in_thread
from bot.demo.github.worktree import Files, commit_files
from bot.git import Repository

# Garbage collection in one repository would delete objects that its forks use.
_CONFIG = """\
[core]
bare = true
[gc]
auto = 0
[receive]
autogc = false
hideRefs = refs/pull
denyDeleteCurrent = true
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
"""
_PLAIN_REF = re.compile(r"refs(/[\w-]+)+", re.ASCII)


async def create(
    hub: Hub, owner: Account, name: str, private: bool, files: Files, parent: Repo | None
) -> Repo:
    world = hub.world
    if not re.fullmatch(r"[\w.-]+", name) or world.repo(f"{owner.login}/{name}"):
        raise ValueError(f"{owner.login}/{name} is taken, or is not a name for a repository")
    number = world.new_id()
    path = world.root / "repositories" / f"{name}-{number}.git"
    objects, lock = (parent.objects, parent.lock) if parent else (Objects(path), asyncio.Lock())
    repo = Repo(number, owner, name, private, path, world.url, world.now(), objects, lock, parent)
    await in_thread(_initialise, repo)
    if files:
        who = Signature(owner.login, owner.email, repo.created_at)
        first = await in_thread(commit_files, Repository(path), None, [], files, "Initial commit", who, who)
        await write_refs(repo, {"refs/heads/main": first})
    if parent:
        await write_refs(
            repo, {ref: oid for ref, oid in parent.refs.items() if not ref.startswith("refs/pull/")}
        )
    world.repos.append(repo)
    for installation in world.installations_on(repo):
        announce_repositories(hub, installation, added=[repo], removed=[])
    return repo


def _initialise(repo: Repo) -> None:
    for folder in ("refs/heads", "refs/tags", *(() if repo.parent else ("objects/info", "objects/pack"))):
        (repo.path / folder).mkdir(parents=True)
    (repo.path / "HEAD").write_text("ref: refs/heads/main\n")
    (repo.path / "config").write_text(_CONFIG)
    if repo.parent:
        (repo.path / "objects").symlink_to((repo.parent.path / "objects").resolve())


def delete(hub: Hub, repo: Repo) -> None:
    """Delete a repository. Its folder stays, because its forks share its objects."""
    repo.deleted = True
    hub.world.repos.remove(repo)
    for installation in hub.world.installations_on(repo):
        if installation.repos is not None:
            installation.repos.remove(repo)
        announce_repositories(hub, installation, added=[], removed=[repo])


def move(hub: Hub, repo: Repo, owner: Account, name: str) -> None:
    """Rename or transfer. The old name redirects until a new repository takes it."""
    world, old_owner, old_name = hub.world, repo.owner, repo.name
    if world.repo(f"{owner.login}/{name}") not in (None, repo):
        raise ValueError(f"{owner.login}/{name} is taken")
    before = world.installations_on(repo)
    world.former_names[repo.full_name.lower()] = repo
    repo.owner, repo.name = owner, name
    if owner is old_owner:
        changes: Json = {"repository": {"name": {"from": old_name}}}
        hub.outbox.announce("repository", repo, owner, {"action": "renamed", "changes": changes})
        return
    for installation in before:
        if installation.repos is not None:
            installation.repos.remove(repo)
        announce_repositories(hub, installation, added=[], removed=[repo])
    for installation in world.installations_on(repo):
        announce_repositories(hub, installation, added=[repo], removed=[])
    shapes = hub.shapes
    is_org = old_owner.type == "Organization"
    giver = {"organization": shapes.organization(old_owner)} if is_org else {"user": shapes.user(old_owner)}
    changes = {"owner": {"from": giver}}
    hub.outbox.announce("repository", repo, owner, {"action": "transferred", "changes": changes})


def announce_repositories(
    hub: Hub, installation: Installation, added: list[Repo], removed: list[Repo]
) -> None:
    shape = hub.shapes.installation(installation)
    payload = {
        "action": "added" if added else "removed",
        "installation": shape,
        "repository_selection": shape["repository_selection"],
        "repositories_added": [hub.shapes.repo_name(repo) for repo in added],
        "repositories_removed": [hub.shapes.repo_name(repo) for repo in removed],
        "requester": None,
        "sender": shape["account"],
    }
    hub.outbox.send(installation.app, "installation_repositories", payload)


async def read_refs(repo: Repo) -> dict[str, str]:
    listing = await in_thread(Repository(repo.path).line, "for-each-ref", "--format=%(refname) %(objectname)")
    return dict(line.rsplit(" ", 1) for line in listing.split("\n") if line)


def _write_plain(repo: Repo, ref: str, oid: str) -> bool:
    """Write a ref as the file that it is, which spares a process. False leaves it to git."""
    if oid != ZERO and _PLAIN_REF.fullmatch(ref) and not (repo.path / "packed-refs").exists():
        with suppress(OSError):
            (repo.path / ref).parent.mkdir(parents=True, exist_ok=True)
            (draft := repo.path / "next-ref").write_text(f"{oid}\n")
            draft.replace(repo.path / ref)
            return True
    return False


async def write_refs(repo: Repo, targets: dict[str, str]) -> None:
    """Move refs without sending webhooks. An id of zeros deletes a ref."""
    if left := [f"update {ref} {oid}\n" for ref, oid in targets.items() if not _write_plain(repo, ref, oid)]:
        await in_thread(Repository(repo.path).run, "update-ref", "--stdin", stdin="".join(left).encode())
    repo.refs = {ref: oid for ref, oid in (repo.refs | targets).items() if oid != ZERO}


async def resolve(repo: Repo, revision: str) -> str | None:
    return await repo.objects.resolve(repo.refs, repo.default_branch if revision == "HEAD" else revision)

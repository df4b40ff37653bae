"""Provides the mirror's only entry point. Every call fetches both sides, acts, and is safe to repeat."""

import fcntl
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from bot.config.mirror.schema import MirrorConfig
from bot.git import GitError, processes
from bot.git.objects import TooLarge, is_full_id
from bot.git.trees import PathClash
from bot.mirror.errors import FutureBranch, MirrorError, listing
from bot.mirror.refs import MirrorRefs
from bot.mirror.sides import Guard, LostRace, Side, remote_for
from bot.model.mirror import (
    Adopted,
    Exported,
    Imported,
    MirrorLag,
    Pending,
    PullChange,
    Refusal,
    Revert,
    Stage,
    Synced,
    Verified,
)
from bot.model.turns import Cause

if TYPE_CHECKING:
    from bot.mirror.operations import Operations

ATTEMPTS = 5

Result = TypeVar("Result")


def default_cache_dir() -> Path:
    if data := os.environ.get("PULLWRIGHT_DATA_DIR"):
        return Path(data) / "mirrors"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pullwright" / "mirrors"


@contextmanager
def _in_background(action: Callable[[], None]) -> Iterator[None]:
    """Run `action` in a thread while the block runs. The block starts once the action has started a process.

    This avoids `concurrent.futures`, which imports `logging`: most of a short export's time goes on imports.
    """
    failures: list[BaseException] = []
    started = threading.Event()

    def attempt() -> None:
        try:
            with processes.announcing(started):
                action()
        except BaseException as failure:
            failures.append(failure)
        finally:
            started.set()

    thread = threading.Thread(target=copy_context().run, args=[attempt])
    thread.start()
    try:
        # A busy block would otherwise keep the thread from the interpreter, and git would start late.
        started.wait()
        yield
    finally:
        thread.join()
    if failures:
        raise failures[0]


class Mirror:
    """Syncs one pair of branches. Calls block, and raise MirrorError when they refuse or fail.

    The cache only saves time: it can be deleted between calls, and shared between processes. `fetch=False`
    carries on from what a call that has just succeeded left there. `opens_pulls=False` leaves the export's
    pull request for the caller to open.
    """

    def __init__(
        self,
        config: MirrorConfig,
        cache_dir: Path,
        public_token: str | None = None,
        branch: str | None = None,
        *,
        dry_run: bool = False,
        fetch: bool = True,
        guard: Guard = lambda _side: None,
        opens_pulls: bool = True,
    ) -> None:
        self.branch = branch or config.public.branch
        self.config = config = config.with_branches([self.branch])
        if self.branch not in config.branch_pairs:
            raise MirrorError(
                Refusal.SETTINGS,
                f"{self.branch} is not mirrored; the mirrored branches are {listing(config.public_branches)}",
                "The base branch of this pull request is not mirrored. Choose another base branch.",
                cause=Cause.LANDING_REFUSED,
            )
        urls = os.fsencode(f"{config.public.url}\n{config.internal.url}")
        self._cache = cache_dir.absolute() / hashlib.sha256(urls).hexdigest()[:16]
        self._public_token, self._dry_run, self._guard = public_token, dry_run, guard
        self._fetch, self._opens_pulls = fetch, opens_pulls

    def with_matched_branches(self) -> MirrorConfig:
        """Return the settings, with the branches that their patterns stand for today."""
        names = (
            self._run(lambda link: link.matched_branches(), refresh=False)
            if self.config.branch_patterns
            else []
        )
        return self.config.with_branches(names)

    def import_pull(self, pull: PullChange, *, mark_conflicts: bool = False) -> Imported:
        """Bring exactly `pull.commit` in. One that changes only public-only files is merged at once.

        With `mark_conflicts`, a change that conflicts goes to an internal branch for a person to settle.
        """
        return self._run(lambda link: link.import_pull(pull, mark_conflicts), "internal")

    def export(self, *, init: bool = False) -> Exported:
        """Push what is new. If a commit is refused, those before it still go: see the error's `exported`."""
        return self._run(lambda link: link.export(init), "internal")

    def export_to_folder(self, folder: Path) -> tuple[str, ...]:
        """Write the internal tip's export into an empty or new folder, push nothing, and return the paths."""

        def write(link: "Operations") -> tuple[str, ...]:
            link.internal.refresh()
            link.refuse_ambiguous_globs()
            return link.export_to_folder(folder)

        return self._run(write, "internal", refresh=False)

    def waiting_export(self) -> Pending | None:
        """With `export_to: pull_request`, return what is on that pull request's branch."""
        return (
            self._run(lambda link: link.waiting_export()) if self.config.export_to == "pull_request" else None
        )

    def follow(self, *, mark_conflicts: bool = False) -> Exported:
        """With `source_of_truth: public`, bring the internal folder up to the public branch."""
        return self._run(lambda link: link.follow(mark_conflicts), "public")

    def absorb(self, *, mark_conflicts: bool = False) -> Imported:
        """Bring drift inward, so that exports can go on."""
        return self._run(lambda link: link.absorb(mark_conflicts), "internal")

    def adopt(
        self,
        prefer: Literal["internal", "public"] | None = None,
        take_public: Sequence[str] = (),
        take_internal: Sequence[str] = (),
    ) -> Adopted:
        """Record a baseline. Each file that differs needs a side: by a glob, or else by `prefer`."""
        return self._run(lambda link: link.adopt(link.chooser(prefer, take_public, take_internal)))

    def verify(self) -> Verified:
        return self._run(lambda link: link.verify())

    def sync_pending(self) -> tuple[Pending, ...]:
        """Bring the `test_NUMBER` branches in line with the refs that match `export_pending`."""
        return self._run(lambda link: link.sync_pending()) if self.config.export_pending else ()

    def remove_pending(self, number: int) -> bool:
        """Delete `test_NUMBER`. False if there is no such branch of the mirror's making."""
        return self._run(lambda link: link.remove_pending(number), drafts=True)

    def stage(self, number: int, commit: str) -> Stage:
        if not is_full_id(commit):
            return Stage.NOT_IMPORTED
        return self._run(lambda link: link.progress(link.locate(), number, commit)[0], "internal")

    def recent_reverts(self, limit: int = 100) -> tuple[Revert, ...]:
        """Return the pull requests that were reverted last, newest first."""
        return self._run(lambda link: link.reverts(limit))

    def recent(self, since: str, limit: int = 100) -> tuple[str, Exported]:
        """Return the public tip, and what came after the commit `since`.

        If that commit is unknown, no exports are listed.
        """
        return self._run(lambda link: link.recent(since, limit))

    def followed_since(self, when: datetime) -> tuple[Synced, ...]:
        """Return what `follow` has brought in since then, oldest first."""
        return self._run(lambda link: link.follows(when))

    def lag(self) -> tuple[MirrorLag, MirrorLag]:
        """Return what waits to go out, and what waits to come in."""
        return self._run(lambda link: link.lag())

    def resolve(self, ref: str) -> str | None:
        """Return the commit that a ref of the public repository names now."""
        return self._run(lambda link: link.public.fetch_ref(ref), refresh=False)

    def _open(self, stack: ExitStack) -> tuple[Side, Side]:
        config, cache, dry_run, guard = self.config, self._cache, self._dry_run, self._guard
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(stack.enter_context((cache / "lock").open("w")), fcntl.LOCK_EX)
        public = Side(
            "public",
            cache,
            remote_for(config.public, self._public_token),
            self.branch,
            dry_run,
            guard,
            config.public.pin,
        )
        internal = Side(
            "internal",
            cache,
            remote_for(config.internal),
            config.branch_pairs[self.branch],
            dry_run,
            guard,
            config.internal.pin,
        )
        stack.callback(public.objects.close)
        stack.callback(internal.objects.close)
        return public, internal

    def _link(self, stack: ExitStack, public: Side, internal: Side) -> "Operations":
        # Not at the top: loading the engine takes as long as a fetch, so a command does both at once.
        from bot.mirror.operations import Operations

        link = Operations(self.config, public, internal, self._cache, self._dry_run, self._opens_pulls)
        stack.callback(link.lfs.close)
        return link

    def _refresh(self, public: Side, internal: Side, load: Callable[[], "Operations"], drafts: bool) -> None:
        inner, outer = MirrorRefs(self.config, self.branch).to_fetch(drafts)
        if self.config.import_to == "review":
            internal.recall()
            load().remember_branches()
        with _in_background(lambda: internal.refresh(*inner)), _in_background(lambda: public.refresh(*outer)):
            link = load()
        # Another exporter may have pushed between the two fetches.
        if link.lacks_last_origin():
            internal.refresh(*inner)

    def _check_settings(self, link: "Operations") -> None:
        if self.branch in self.config.branches and not (link.internal.head() or link.public.head()):
            raise FutureBranch(self.branch)
        link.refuse_ambiguous_globs()

    def _run(
        self,
        action: Callable[["Operations"], Result],
        truth: str | None = None,
        drafts: bool = False,
        refresh: bool = True,
    ) -> Result:
        if truth and truth != self.config.source_of_truth:
            other = "`mirror follow`" if truth == "internal" else "`mirror export` and `mirror import`"
            detail = f"with `source_of_truth: {self.config.source_of_truth}`, use {other}"
            raise MirrorError(Refusal.SETTINGS, detail)
        try:
            with ExitStack() as stack:
                public, internal = self._open(stack)
                load = functools.cache(lambda: self._link(stack, public, internal))
                for attempt in range(ATTEMPTS):
                    if refresh and (self._fetch or drafts or attempt):
                        self._refresh(public, internal, load, drafts)
                    elif refresh:
                        public.recall()
                        internal.recall()
                    if refresh:
                        self._check_settings(load())
                    try:
                        return action(load())
                    except LostRace:
                        continue
        except TooLarge as error:
            raise MirrorError(Refusal.UNSUPPORTED, str(error)) from None
        except PathClash as clash:
            detail = f"{listing(clash.args)} would be both a file and a folder"
            raise MirrorError(Refusal.CONFLICT, detail) from None
        except (GitError, OSError) as error:
            raise MirrorError(Refusal.GIT, f"{error} (the cache is {self._cache})") from None
        raise MirrorError(Refusal.RACE, f"a branch moved during each of {ATTEMPTS} attempts; try again")

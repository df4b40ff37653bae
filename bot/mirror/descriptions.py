"""Builds a public commit's message and authors from the internal commits whose changes it contains."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.git.objects import GitCommit, GitPerson, GitSignature
from bot.mirror.batches import MAX_LISTED_CHANGES, squash_message
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.messages import credits, people_in, with_trailers
from bot.mirror.position import InternalCommit
from bot.mirror.records import ABSORB, IMPORT
from bot.mirror.resets import handled_by_other_branches
from bot.mirror.shares import NetChange, Share, is_mixed


@dataclass(frozen=True)
class Description:
    author: GitSignature | None = None
    text: str = ""
    co_authors: tuple[GitPerson, ...] = ()
    parts: tuple[str, ...] = ()
    """The messages that `text` joins, if it does."""


class Describer:
    """Describes the change between two public trees.

    `public_people` wrote the pull requests that it lands.
    """

    def __init__(
        self, link: Link, before: str, after: str, public_people: Collection[GitPerson] = ()
    ) -> None:
        self._link, self._people = link, public_people
        self._change = NetChange(link, before, after)

    def _text(self, commit: GitCommit, marked_only: bool) -> str:
        text = self._link.wording.outgoing(commit, self._people, marked_only=marked_only)
        return "" if text == self._link.config.messages.fallback else text

    def _of_commit(
        self, commit: GitCommit, share: Share, *, strict: bool, credited: bool = True
    ) -> Description:
        """Describe one internal commit.

        A message or an author that must not go out is an error if `strict`, and is otherwise left out.
        """
        link, author, text, whole = self._link, None, "", ""
        if link.wording.is_skipped(commit):
            return Description()
        marked_only = share < Share.ALL or is_mixed(link, commit)
        tolerated = () if strict else (MirrorError,)
        with suppress(*tolerated):
            text = whole = self._text(commit, marked_only)
        with suppress(*tolerated):
            author = (
                GitSignature(link.wording.author(commit, self._people), commit.author.when)
                if credited
                else None
            )
        if marked_only:
            with suppress(MirrorError):
                whole = self._text(commit, False)
        return Description(author, text, tuple(people_in([replace(commit, message=whole)])[1:]))

    def _share(self, commit: GitCommit, is_public_work: bool) -> Share:
        return self._change.share(commit) or (Share.ALL if is_public_work else Share.NONE)

    def _of_merged(self, step: InternalCommit, limit: Share) -> Iterator[Description]:
        """Describe the commits that a merge brought in.

        The oldest come first, except that a pull request's commits come before its reviewers'.
        """
        link = self._link
        commits = [c for c in map(link.internal.objects.commit, reversed(step.merged)) if not c.parents[1:]]
        # Their words may date from before the mirror began, or have been purged in public.
        handled = handled_by_other_branches(link, step.commit)
        for commit in sorted(commits, key=lambda commit: not link.records(commit, IMPORT)):
            imports = link.records(commit, IMPORT)
            if (commit.id in handled and not imports) or (imports and set(imports).isdisjoint(step.imports)):
                continue
            is_public_work = bool(imports or link.records(commit, ABSORB))
            if not (is_public_work or link.config.messages.merged_commits):
                continue
            if share := min(limit, self._share(commit, is_public_work)):
                yield self._of_commit(commit, share, strict=False)

    def _of_pull_requests(self, step: InternalCommit) -> Iterator[Description]:
        """Describe a step by its pull requests' own commits, when the internal message must stay private."""
        for record in step.imports:
            if (head := self._link.public.objects.find_commit(record.commit)) and not head.parents[1:]:
                yield Description(text=self._link.wording.disarmed(head.message, ""))

    def _contributors(self, step: InternalCommit) -> Iterator[Description]:
        """Yield the authors of the pull requests that a step lands, as their own commits name them."""
        public = self._link.public
        for record in step.imports:
            if public.objects.find_commit(record.commit):
                own = public.commits("--reverse", "--no-merges", record.commit, f"^{public.tip.id}")
                commits = [commit for commit in own if commit.author.person in self._people]
                if commits:
                    yield Description(commits[0].author, co_authors=tuple(people_in(commits)))

    def _of_step(
        self, step: InternalCommit, share: Share, limit: Share, *, strict: bool
    ) -> list[Description]:
        brings_words = step.commit.parents[1:] and not self._link.wording.is_skipped(step.commit)
        merged = list(self._of_merged(step, limit)) if brings_words else []
        # Whoever merged is the author only if nobody else is.
        credited = not any(one.author for one in merged)
        found = [self._of_commit(step.commit, min(share, limit), strict=strict, credited=credited), *merged]
        # A squash names whoever made it as the author.
        if step.imports and not any(one.author and one.author.person in self._people for one in found):
            found = [*self._contributors(step), *found]
        return found if any(one.text for one in found) else [*found, *self._of_pull_requests(step)]

    def of_steps(
        self, steps: Sequence[InternalCommit], limits: Mapping[str, Share], *, alone: bool
    ) -> Description:
        """Describe the public commit that is made from these steps.

        `limits` caps how much of some steps' messages goes out. `alone` says that the change is just the one
        step's.
        """
        found: list[Description] = []
        if _hides_changes(self._link):
            return Description()
        for step in steps:
            limit = limits.get(step.commit.id, Share.ALL)
            share = Share.ALL if alone else self._share(step.commit, bool(step.imports or step.absorbs))
            if share and (limit or self._link.wording.is_replaced(step.commit)):
                found += self._of_step(step, share, limit, strict=step is steps[-1])
        return _joined(found)

    def of_pending(self, commits: Iterable[GitCommit]) -> Description:
        """Describe a pending change by the first of its commits that has a public message."""
        first = None
        for commit in () if _hides_changes(self._link) else commits:
            if share := self._change.share(commit):
                found = self._of_commit(commit, share, strict=True)
                if found.text:
                    return found
                first = first or found
        return first or Description()


def _hides_changes(link: Link) -> bool:
    return link.config.squash is not None and link.config.squash.changes == "hide"


def _joined(parts: Sequence[Description]) -> Description:
    texts = list(dict.fromkeys(part.text for part in parts if part.text))
    # A forge repeats the subject of a pull request's only commit in its merge.
    listed = texts[:MAX_LISTED_CHANGES]
    kept = [text for text in texts if not any(other.startswith(f"{text}\n") for other in listed)]
    authors = [part.author for part in parts if part.author]
    people = [*(author.person for author in authors), *(one for part in parts for one in part.co_authors)]
    return Description(
        authors[0] if authors else None, "\n\n".join(kept[:MAX_LISTED_CHANGES]), tuple(people), tuple(kept)
    )


def signed(
    link: Link, description: Description, origin: GitCommit, otherwise: str = ""
) -> tuple[GitSignature, str]:
    """Return the author and the whole message, with defaults for what is missing."""
    nobody, text = link.anonymous if _hides_changes(link) else link.committer, description.text
    author = description.author or GitSignature(nobody, origin.committer.when)
    if squash := link.config.squash:
        link.forbidden.check_text(squash.title or "", "the message", "change `squash.title`")
        text = squash_message(squash, "Export", description.parts or [text] * bool(text))
    text = text or (not description.author and otherwise) or link.config.messages.fallback
    closing = text.rpartition("\n\n")[2].lower()
    unnamed = (person for person in description.co_authors if person.email.lower() not in closing)
    return author, with_trailers(text, *credits(unnamed, author.person))

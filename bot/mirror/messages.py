"""Removes what is private from outgoing messages and authors, and makes incoming messages harmless."""

import re
from collections.abc import Collection, Iterable

from bot.config.mirror.schema import MirrorConfig
from bot.config.mirror.transforms import USUAL_MARKERS, Markers
from bot.git.objects import GitCommit, GitPerson, decode, encode
from bot.mirror.addresses import people_named, with_public_people
from bot.mirror.content import Untransformable, bytes_pattern
from bot.mirror.errors import MirrorError
from bot.mirror.leaks import Forbidden
from bot.mirror.records import COPYBARA_IMPORT
from bot.mirror.stock_lines import without_stock_lines
from bot.mirror.trailers import TRAILER, without_internal_trailers
from bot.mirror.transforms.rewriting import rewritten_message
from bot.mirror.transforms.stripping import Stripper
from bot.model.mirror import Refusal

MAX_IMPORTED_CHARACTERS = 65_536

# An earlier mention of the opening marker must not draw the private text after it into the part.
_PUBLIC_PART = re.compile(rb"BEGIN[_-]PUBLIC((?:(?!BEGIN[_-]PUBLIC).)*?)END[_-]PUBLIC", re.DOTALL)
# At the edges of lines they mark any message. Within a line they may just be mentioned.
_PUBLIC_LINES = re.compile(
    rb"^[ \t]*+BEGIN[_-]PUBLIC(?:[ \t\r]*+$|(?:(?!BEGIN[_-]PUBLIC).)*?END[_-]PUBLIC[ \t\r]*+$)",
    re.DOTALL | re.MULTILINE,
)
_CREDIT = re.compile(
    r"^([ \t]*(?:[A-Za-z-]+-by|Author):[ \t]*+)([^<>\n]*<[^<>\n]*>)[ \t]*$", re.IGNORECASE | re.MULTILINE
)
# Typed by a contributor, these would speak for an internal reviewer or join another review.
_REVIEW_VERDICT = re.compile(r"\W*(Change-Id|Reviewed-on|Reviewed-by|Approved-by):", re.IGNORECASE)
_CO_AUTHOR = re.compile(r"^[ \t]*co-authored-by:(.*)$", re.IGNORECASE | re.MULTILINE)


def people_in(commits: Iterable[GitCommit]) -> list[GitPerson]:
    """Return the authors and co-authors of some commits, once for each address."""
    people: dict[str, GitPerson] = {}
    for commit in commits:
        co_authors = (one for line in _CO_AUTHOR.findall(commit.message) for one in people_named(line))
        for person in (commit.author.person, *co_authors):
            people.setdefault(person.email.lower(), person)
    return list(people.values())


def credits(people: Iterable[GitPerson], author: GitPerson, message: str = "") -> list[str]:
    lines = (f"Co-authored-by: {person}" for person in people if person.email.lower() != author.email.lower())
    return [line for line in dict.fromkeys(lines) if line not in message]


def with_trailers(text: str, *trailers: object) -> str:
    """Add trailers to those that `text` ends with, since git reads only the last paragraph."""
    _, gap, last = text.rpartition("\n\n")
    joined = gap and all(TRAILER.match(line) for line in last.split("\n"))
    return (text + ("\n" if joined else "\n\n") + "\n".join(map(str, trailers))).strip()


def _tidy(lines: Iterable[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip()


def _first_line(message: bytes) -> str:
    return decode(message.lstrip().partition(b"\n")[0])


class Wording:
    def __init__(self, config: MirrorConfig, forbidden: Forbidden) -> None:
        self._settings = config.messages
        self._authors = config.authors
        self._map = {address.lower(): person for address, person in config.authors.map.items()}
        self._kept_authors = {address.lower() for address in config.authors.keep}
        self._forbidden = forbidden
        marks: list[Markers] = [item.strip for item in config.transforms if item.strip]
        self._strippers = [Stripper(markers) for markers in (*marks, USUAL_MARKERS)]
        self._scrub = [bytes_pattern(f"(?m){pattern}") for pattern in config.messages.scrub]
        self._skip = [bytes_pattern(f"(?m){pattern}") for pattern in config.skip_commits]
        self._kept = {name.lower() for name in config.messages.keep_trailers}
        names = f"Pullwright-[a-z]+|(Git|Piper)Origin-RevId|{config.trailer}|(FUTURE_)?{COPYBARA_IMPORT}"
        self._state = re.compile(rf"\W*({names})\s*[:=]", re.IGNORECASE)

    def person(self, person: GitPerson, public_people: Collection[GitPerson] = ()) -> GitPerson:
        if person in public_people:
            return person
        address = person.email.lower()
        default = None if address in self._kept_authors else self._authors.default
        return GitPerson.parse(self._map.get(address) or default or "") or person

    def _scrubbed(self, commit: GitCommit, marked_only: bool) -> str:
        raw = encode(commit.message.replace("\0", ""))
        if marked_only and not self._settings.only and not _PUBLIC_PART.search(raw):
            return ""
        raw = rewritten_message(self._settings.rewrite, raw)
        subject = _first_line(raw)
        for stripper in self._strippers:
            raw = stripper.without_blocks(raw)
        if only := self._settings.only:
            inner = b"\n".join(Stripper(only).split(raw)[1].values())
            between = re.escape(only.begin.encode()) + b"(.*?)" + re.escape(only.end.encode())
            parts = re.findall(between, inner, re.DOTALL)
            raw = b"\n\n".join(part.strip() for part in parts)
            subject = _first_line(raw)
        elif marked_only or _PUBLIC_LINES.search(raw):
            raw = b"\n\n".join(part.strip() for part in _PUBLIC_PART.findall(raw))
            subject = _first_line(raw)
        for pattern in self._scrub:
            raw = pattern.sub(b"", raw)
        lines = without_stock_lines(decode(raw), len(commit.parents) > 1).split("\n")
        text = _tidy(line for line in lines if not self._state.match(line))
        return _tidy(without_internal_trailers(text, self._kept, subject))

    def _replacement(self, commit: GitCommit) -> str:
        replaced = (text for prefix, text in self._settings.replace.items() if commit.id.startswith(prefix))
        return next(replaced, "").strip()

    def is_skipped(self, commit: GitCommit) -> bool:
        return any(mark.search(encode(commit.message.replace("\r\n", "\n"))) for mark in self._skip)

    def is_replaced(self, commit: GitCommit) -> bool:
        return bool(self._replacement(commit))

    def outgoing(
        self, commit: GitCommit, public_people: Collection[GitPerson] = (), *, marked_only: bool = False
    ) -> str:
        """Return an internal commit's public message.

        `public_people` wrote the pull requests that it lands.
        """
        remedy = f"give another under `messages.replace`, as `{commit.id}: TEXT`"
        try:
            text = self._replacement(commit) or self._scrubbed(commit, marked_only) or self._settings.fallback
        except Untransformable as error:
            raise MirrorError(Refusal.LEAK, f"the message, {error}; {remedy}") from None
        own = (commit.author.person.email.lower(), commit.committer.person.email.lower())
        known = {person.email.lower() for person in public_people}
        text = with_public_people(
            text, lambda one: one if one.email.lower() in known else self.person(one), {*self._map, *own}
        )
        unknown = _CREDIT.sub(
            lambda found: "" if GitPerson.parse(found[2]) in public_people else found[0], text
        )
        self._forbidden.check_text(unknown, "the message", remedy)
        return text

    def author(self, commit: GitCommit, public_people: Collection[GitPerson] = ()) -> GitPerson:
        person = self.person(commit.author.person, public_people)
        if person not in public_people:
            remedy = f"map {commit.author.person.email} under `authors.map`, or set `authors.default`"
            self._forbidden.check_text(str(person), "the author", remedy)
        return person

    def has_marker(self, line: str) -> bool:
        only = self._settings.only
        strippers = [*self._strippers, Stripper(only)] if only else self._strippers
        return any(stripper.is_marked(encode(line)) for stripper in strippers)

    def is_inert(self, line: str) -> bool:
        """Tell whether a line of public text can neither steer the mirror nor stop a later export."""
        return not (
            self._state.match(line)
            or _CO_AUTHOR.match(line.strip())
            or _REVIEW_VERDICT.match(line)
            or self.has_marker(line)
            or self._forbidden.found_in(line)
        )

    def disarmed(self, text: str, fallback: str) -> str:
        text = text[:MAX_IMPORTED_CHARACTERS].replace("\0", "").encode(errors="replace").decode()
        text = _tidy(line for line in map(str.rstrip, text.splitlines()) if self.is_inert(line))
        return fallback if not text or self._forbidden.found_in(text) else text

    def incoming(self, text: str, fallback: str, co_authors: list[str], *records: object) -> str:
        """Build the message of an internal commit that brings public work in."""
        co_authors = [line for line in co_authors if not self.has_marker(line)]
        text = with_trailers(self.disarmed(text, fallback), *co_authors)
        if only := self._settings.only:
            subject = text.partition("\n")[0]
            text = f"{subject}\n\n{only.begin}\n{text}\n{only.end}"
        return with_trailers(text, *records)

"""Works out and stores what the dashboard shows of each pull request."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, or_, select, tuple_

from bot.model.plan import Plan
from bot.model.progress import OPEN_STAGES, Progress, Reasons, Stage
from bot.model.pulls import Pull
from bot.model.snapshot import Snapshot
from bot.policy.progress import reasons, sum_up
from bot.store import prebuilt, repos, statements
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import progress, progress_people
from bot.text import limits


def note(connection: Connection, snapshot: Snapshot, plan: Plan, shadow: bool = False) -> None:
    """Store the dashboard's summary of a pull request, if it has changed.

    `shadow` says that nothing of the plan was carried out, so that none of it is public.
    """
    if snapshot.repo.private:
        # In the same transaction, so that a cached "public" answer never reveals what is private now.
        repos.raise_visibility_version(connection, snapshot.repo.id)
    if snapshot.origin == "unchecked" and snapshot.pull.state == "open":
        return
    stored = find(connection, snapshot.repo.id, snapshot.pull.number)
    line, why = stored if stored and stored[0].shadow == shadow else (None, None)
    now = sum_up(snapshot, plan, line, shadow)
    if (new := (now, reasons(snapshot, plan, now, why))) != stored:
        save(connection, *new)


def note_refusal(connection: Connection, repo_id: int, pull: Pull, limit: str, now: datetime) -> None:
    """Replace the stage and the gates of a pull request that is past a limit, as they are now stale."""
    if (stored := find(connection, repo_id, pull.number)) is None:
        return
    line, why = stored
    stage: Stage = "author" if pull.state == "open" else pull.state
    line = replace(
        line,
        stage=stage,
        since=line.since if line.stage == stage else now,
        waits_for=(line.author,) if stage == "author" and line.author else (),
        reason=limits.in_short(limit) if stage == "author" else "",
    )
    if (new := (line, replace(why, gates=()))) != stored:
        save(connection, *new)


_LINE = [progress.c[field.name] for field in fields(Progress)]
_KEY = (progress.c.repo_id, progress.c.pull)
_FIND = select(*_LINE, progress.c.reasons).where(of_named_pull(progress))
_DROP_PEOPLE = delete(progress_people).where(of_named_pull(progress_people))
_NAMES_SOMEONE = exists().where(
    progress_people.c.repo_id == progress.c.repo_id,
    progress_people.c.pull == progress.c.pull,
    progress_people.c.part == "awaited",
)
_FOR_ANY_MAINTAINER = or_(
    progress.c.stage == "maintainer", and_(progress.c.stage == "review", ~_NAMES_SOMEONE)
)


def _naming(part: str, names: Collection[str]) -> ColumnElement[bool]:
    people = progress_people.c
    theirs = and_(people.part == part, people.person.in_([name.lower() for name in names]))
    return tuple_(*_KEY).in_(select(people.repo_id, people.pull).where(theirs))


@dataclass(frozen=True)
class Selection:
    """A filter on the pull requests that the dashboard lists."""

    repo_ids: Collection[int]
    with_shadow: Collection[int] = ()
    """Those of them whose results from shadow mode may be shown too."""
    waiting_for: str = ""
    author: str = ""
    teams: Collection[str] = ()
    """Waiting for one of these counts as `waiting_for` too."""
    maintained: Collection[int] = ()
    """The repositories in which what any maintainer could move counts as `waiting_for` too."""

    def conditions(self) -> list[ColumnElement[Any]]:
        own = progress.c
        found = [
            own.repo_id.in_(list(self.repo_ids)),
            or_(~own.shadow, own.repo_id.in_(list(self.with_shadow))),
        ]
        if self.author:
            found.append(_naming("author", [self.author]))
        if self.waiting_for:
            theirs = _naming("awaited", [self.waiting_for, *self.teams])
            if self.maintained:
                others = func.lower(own.author) != self.waiting_for.lower()
                theirs = or_(
                    theirs, and_(own.repo_id.in_(list(self.maintained)), _FOR_ANY_MAINTAINER, others)
                )
            found.append(theirs)
        return found


def find(connection: Connection, repo_id: int, pull: int) -> tuple[Progress, Reasons] | None:
    row = prebuilt.first(connection, _FIND, naming(repo_id, pull))
    return (Progress(*row[:-1]), row.reasons) if row else None


def save(connection: Connection, line: Progress, reasons: Reasons) -> None:
    key = {"repo_id": line.repo_id, "pull": line.pull}
    statements.put(connection, progress, vars(line) | {"reasons": reasons})
    prebuilt.write(connection, _DROP_PEOPLE, naming(line.repo_id, line.pull))
    if line.stage in OPEN_STAGES:
        parts = [("author", line.author), *(("awaited", name) for name in line.waits_for)]
        rows = [key | {"part": part, "person": name.lower()} for part, name in parts]
        statements.add_new(connection, progress_people, rows)


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    """Delete the summary of a pull request that GitHub no longer shows, such as removed spam."""
    for table in (progress, progress_people):
        connection.execute(delete(table).where(of_pull(table, repo_id, pull)))


def awaited_teams(connection: Connection, repo_ids: Collection[int], most: int) -> list[str]:
    """Return the teams for which the most pull requests are waiting."""
    own = progress_people.c
    query = select(own.person).where(
        own.part == "awaited", own.person.contains("/"), own.repo_id.in_(list(repo_ids))
    )
    return list(
        connection.scalars(query.group_by(own.person).order_by(func.count().desc(), own.person).limit(most))
    )


def awaiting_any_maintainer(connection: Connection, seen: Selection, most: int) -> list[int]:
    """Return the repositories with the most pull requests that any maintainer could move."""
    repo = progress.c.repo_id
    query = select(repo).where(_FOR_ANY_MAINTAINER, *seen.conditions()).group_by(repo)
    return list(connection.scalars(query.order_by(func.count().desc(), repo).limit(most)))


def tally(connection: Connection, chosen: Selection) -> dict[int, Counter[Stage]]:
    """Count the open pull requests at each stage, for each repository."""
    groups = (progress.c.stage, progress.c.repo_id)
    query = select(*groups, func.count()).where(progress.c.stage.in_(OPEN_STAGES), *chosen.conditions())
    found: dict[int, Counter[Stage]] = {}
    for stage, repo_id, count in connection.execute(query.group_by(*groups)):
        found.setdefault(repo_id, Counter())[stage] = count
    return found


def page(
    connection: Connection, chosen: Selection, counts: Mapping[Stage, int], skip: int, most: int
) -> list[Progress]:
    """Return one page of pull requests, by stage in the order of `counts`, and then longest wait first."""
    found: list[Progress] = []
    for stage, count in counts.items():
        if skip < count and len(found) < most:
            order = (progress.c.since, *_KEY)
            keys = select(*_KEY).where(progress.c.stage == stage, *chosen.conditions()).order_by(*order)
            wanted = keys.offset(skip).limit(most - len(found)).subquery()
            lines = select(*_LINE).join(wanted, and_(*(column == wanted.c[column.name] for column in _KEY)))
            found += [Progress(*row) for row in connection.execute(lines.order_by(*order))]
        skip = max(0, skip - count)
    return found


def lately_over(connection: Connection, chosen: Selection, most: int) -> list[Progress]:
    """Return the most recently merged or closed pull requests.

    This is quick for one repository, whose rows the index has in this order.
    """
    found = []
    for stage in ("merged", "closed"):
        query = select(*_LINE).where(progress.c.stage == stage, *chosen.conditions())
        found += [
            Progress(*row) for row in connection.execute(query.order_by(progress.c.since.desc()).limit(most))
        ]
    return sorted(found, key=lambda one: one.since, reverse=True)[:most]

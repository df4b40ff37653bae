"""Which open pull requests a change to the CLA's record concerns."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from bot.model.cla import mail_domain
from bot.model.pulls import Pull
from bot.store import queue, statements
from bot.store.database import advisory_lock
from bot.store.tables import people

LOGIN, _DOMAIN = "signer login", "signer domain"
# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
_UNPACED = 100
_PACE_SECONDS = 2.0


def linked_domains(pull: Pull) -> set[str]:
    authors = {author for commit in pull.commits or () for author in commit.authors if author.account}
    return {domain for author in authors if (domain := mail_domain(author.email))}


def turn_to_wake(connection: Connection) -> None:
    """Else a change to the record and a pull request that begins to wait could each miss the other."""
    advisory_lock(connection, "signers")


def note(connection: Connection, repo_id: int, pull: Pull) -> None:
    """Follows `pulls.save`, which clears these rows and notes the people's ids."""
    advisory_lock(connection, "signers", shared=True)
    parts = {(LOGIN, account.login.lower()) for account in pull.people()}
    parts |= {(_DOMAIN, domain) for domain in linked_domains(pull)}
    key = {"repo_id": repo_id, "pull": pull.number}
    statements.add_new(connection, people, [key | {"part": part, "person": one} for part, one in parts])


def _wake(connection: Connection, which: ColumnElement[bool], but: queue.Key | None = None) -> None:
    turn_to_wake(connection)
    query = select(people.c.repo_id, people.c.pull).where(which).distinct().order_by(people.c.pull.desc())
    keys = [key for row in connection.execute(query).all() if (key := queue.Key("pull", *row)) != but]
    for position, key in enumerate(keys):
        queue.make_due(connection, key, max(0, position - _UNPACED) * _PACE_SECONDS)


def wake_for(
    connection: Connection,
    ids: Collection[int] = (),
    logins: Collection[str] = (),
    domains: Collection[str] = (),
    but: queue.Key | None = None,
) -> None:
    parts = {"signer": [str(id) for id in ids], LOGIN: list(logins), _DOMAIN: list(domains)}
    _wake(
        connection,
        or_(*(and_(people.c.part == part, people.c.person.in_(who)) for part, who in parts.items() if who)),
        but,
    )


def wake_all(connection: Connection) -> None:
    """Every open pull request in a repository that may use an agreement."""
    _wake(connection, people.c.part == LOGIN)

"""Queueing the open pull requests that a change to the CLA's record may affect."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from bot.model.cla import mail_domain
from bot.model.pulls import Pull
from bot.store import statements, work_queue
from bot.store.database import advisory_lock
from bot.store.tables import people

LOGIN, _DOMAIN = "signer login", "signer domain"
# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
_UNPACED = 100
_PACE_SECONDS = 2.0


def linked_domains(pull: Pull) -> set[str]:
    """The mail domains of the commits' authors whom GitHub has linked to an account."""
    authors = {author for commit in pull.commits or () for author in commit.authors if author.account}
    return {domain for author in authors if (domain := mail_domain(author.email))}


def lock_signers(connection: Connection) -> None:
    """Take the lock that keeps a new signature and a newly stored pull request from missing each other."""
    advisory_lock(connection, "signers")


def note(connection: Connection, repo_id: int, pull: Pull) -> None:
    """Store the logins and domains in a pull request. Call it after saving the pull, which clears them."""
    advisory_lock(connection, "signers", shared=True)
    parts = {(LOGIN, account.login.lower()) for account in pull.people()}
    parts |= {(_DOMAIN, domain) for domain in linked_domains(pull)}
    key = {"repo_id": repo_id, "pull": pull.number}
    statements.add_new(connection, people, [key | {"part": part, "person": one} for part, one in parts])


def _wake(connection: Connection, which: ColumnElement[bool], but: work_queue.Key | None = None) -> None:
    lock_signers(connection)
    query = select(people.c.repo_id, people.c.pull).where(which).distinct().order_by(people.c.pull.desc())
    keys = [key for row in connection.execute(query).all() if (key := work_queue.Key("pull", *row)) != but]
    for position, key in enumerate(keys):
        work_queue.make_due(connection, key, max(0, position - _UNPACED) * _PACE_SECONDS)


def wake_for(
    connection: Connection,
    ids: Collection[int] = (),
    logins: Collection[str] = (),
    domains: Collection[str] = (),
    but: work_queue.Key | None = None,
) -> None:
    """Queue the open pull requests that involve any of these people or domains, except `but`."""
    parts = {"signer": [str(id) for id in ids], LOGIN: list(logins), _DOMAIN: list(domains)}
    _wake(
        connection,
        or_(*(and_(people.c.part == part, people.c.person.in_(who)) for part, who in parts.items() if who)),
        but,
    )


def wake_all(connection: Connection) -> None:
    """Queue every open pull request in a repository that may use an agreement."""
    _wake(connection, people.c.part == LOGIN)

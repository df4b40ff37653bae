"""Reading the facts that a decision asked for."""

from collections.abc import Awaitable, Callable

from bot.git.changes import differs_from_rebase
from bot.model.snapshot import Answer, Question, Snapshot
from bot.service import news
from bot.service.company_lists import in_listed_team
from bot.service.context import Visit
from bot.store import pulls


async def _membership(
    visit: Visit, question: Question, key: tuple[int, str, int], read: Callable[[], Awaitable[bool]]
) -> bool:
    cache = visit.service.members
    if question.fresh:
        await news.confirm_membership(visit.service, key, fresh := await read())
        return fresh
    if (member := cache.get(key)) is None:
        member = cache[key] = await read()
    return member


async def _is_member(visit: Visit, question: Question) -> bool:
    account, team = question.account, question.subject
    assert account
    key = (visit.known.installation, team, account.id)
    return await _membership(visit, question, key, lambda: visit.reader.is_member(account, team))


async def _is_listed(visit: Visit, question: Question) -> bool:
    account, (team, org_id) = question.account, question.subject.split()
    assert account
    key = (int(org_id), question.subject, account.id)
    return await _membership(
        visit, question, key, lambda: in_listed_team(visit.service, account, team, int(org_id))
    )


async def answer(visit: Visit, snapshot: Snapshot, question: Question) -> Answer:
    pull = snapshot.pull
    match question.kind:
        case "role":
            assert question.account
            return int(await visit.reader.role(question.account))
        case "member":
            return int(await _is_member(visit, question))
        case "listed":
            return int(await _is_listed(visit, question))
        case "load":
            return await visit.service.db.run(pulls.load_of, question.subject)
        case "labels":
            return await visit.reader.label_names()
        case "rebase":
            commits = [question.subject, pull.head, pull.base_commit]
            paths = await visit.with_commits(
                snapshot.repo, commits, lambda git: differs_from_rebase(git, *commits)
            )
            return tuple(paths)

"""Reading the facts that a decision asked for."""

from bot.git.changes import differs_from_rebase
from bot.model.snapshot import Answer, Question, Snapshot
from bot.service.company_lists import in_listed_team
from bot.service.context import Visit
from bot.store import pulls


async def _is_member(visit: Visit, question: Question) -> bool:
    assert question.account
    cache, key = visit.service.members, (visit.known.installation, question.subject, question.account.id)
    if question.fresh or (member := cache.get(key)) is None:
        member = cache[key] = await visit.reader.is_member(question.account, question.subject)
    return member


async def _is_listed(visit: Visit, question: Question) -> bool:
    assert question.account
    team, org_id = question.subject.split()
    cache, key = visit.service.members, (int(org_id), question.subject, question.account.id)
    if question.fresh or (member := cache.get(key)) is None:
        member = cache[key] = await in_listed_team(visit.service, question.account, team, int(org_id))
    return member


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

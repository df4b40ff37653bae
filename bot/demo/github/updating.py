"""The "Update branch" button. Callers must have the repository's lock."""

from bot.demo.github import merging, pushes
from bot.demo.github.access import Caller
from bot.demo.github.errors import Refusal
from bot.demo.github.hub import Hub
from bot.demo.github.records import Pull


async def rebase(hub: Hub, pull: Pull, caller: Caller, expected_head: str | None) -> None:
    source, head, tip = pull.head_repo, pull.change.head, pull.repo.tip(pull.base_ref)
    # Only a personal fork can let the base repository's maintainers in.
    lets_in = source is pull.repo or (pull.maintainer_can_modify and source.owner.type == "User")
    if source.deleted or not lets_in:
        raise Refusal(403, "user doesn't have permission to update head repository")
    if expected_head not in (None, head):
        raise Refusal(422, "expected head sha didn't match current head ref.")
    if not (pull.open and tip) or await pull.repo.objects.reaches(head, tip):
        raise Refusal(422, "There are no new commits on the base branch.")
    ref, rebased = f"refs/heads/{pull.head_ref}", await merging.rebased(hub, pull, tip, caller.actor)
    if reason := await pushes.objection(source, caller, ref, head, rebased):
        raise Refusal(422, reason)
    await pushes.move(hub, source, ref, rebased, caller.actor)

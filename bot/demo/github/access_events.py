"""Sends the webhooks about changes to a repository's collaborators and a team's members."""

from bot.demo.github.errors import Json
from bot.demo.github.hub import Hub
from bot.demo.github.records import Account, Repo, Team


def announce_role(hub: Hub, repo: Repo, member: Account, before: str | None) -> None:
    """Send the `member` event after `repo.roles` has changed. The repository's owner is its sender."""
    after = repo.roles.get(member)
    if after == before:
        return
    payload: Json = {"action": "added" if after else "removed", "member": hub.shapes.user(member)}
    if before and after:
        payload |= {"action": "edited", "changes": {"permission": {"from": before, "to": after}}}
    hub.outbox.announce("member", repo, repo.owner, payload)


def announce_members(hub: Hub, team: Team, before: list[Account]) -> None:
    """Send a `membership` event for each change to `team.members`."""
    changes = [("removed", one) for one in before if one not in team.members]
    changes += [("added", one) for one in team.members if one not in before]
    for action, member in changes:
        shapes = {"member": hub.shapes.user(member), "team": hub.shapes.team(team)}
        hub.outbox.announce_in_org("membership", team.org, {"action": action, "scope": "team", **shapes})

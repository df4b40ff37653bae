"""Assigns people and requests reviews, so that one name that GitHub refuses does not void the others."""

from collections.abc import Sequence

from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused
from bot.model.records import OutboxKind

_JSON = "application/vnd.github+json"


class NamesRefused(Refused):
    """GitHub refused these names, and took the rest."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(422, "; ".join(f"{name}: {reason}" for name, reason in reasons.items()))
        self.reasons = reasons


class PeopleWriter:
    """Changes the assignees and requested reviewers of one pull request."""

    def __init__(self, client: Client, url_variables: dict[str, str]) -> None:
        self._client = client
        self._variables = url_variables

    async def change(self, kind: OutboxKind, names: Sequence[str]) -> None:
        """Carry out an `assign`, `unassign`, `cc` or `uncc`. Raises NamesRefused for those left out."""
        # A request names a team by its slug alone, which would pick this organisation's team of that name.
        own_team = self._variables["owner"].lower() + "/"
        foreign = [name for name in names if "/" in name and not name.lower().startswith(own_team)]
        refused = dict.fromkeys(foreign, "The team belongs to another organisation.")
        if rest := [name for name in names if name not in foreign]:
            refused |= await self._try(kind, rest)
        if refused:
            raise NamesRefused(refused)

    async def _try(self, kind: OutboxKind, names: list[str]) -> dict[str, str]:
        """Send a change, and return the names that were refused, each with GitHub's reason if it gave one."""
        try:
            return dict.fromkeys(await self._send(kind, names), "")
        except Refused as refusal:
            if refusal.status != 422:
                raise
            if len(names) == 1:
                return {names[0]: refusal.message}
        # GitHub refuses the whole request for one name, and does not say which.
        refused: dict[str, str] = {}
        for name in names:
            refused |= await self._try(kind, [name])
        return refused

    async def _send(self, kind: OutboxKind, names: list[str]) -> list[str]:
        """Send one request, and return the names that GitHub silently ignored."""
        client, variables = self._client, dict(self._variables)
        if kind in ("assign", "unassign"):
            url, data = "repos/{owner}/{repo}/issues/{number}/assignees", {"assignees": names}
        else:
            url = "repos/{owner}/{repo}/pulls/{number}/requested_reviewers"
            data = {
                "reviewers": [name for name in names if "/" not in name],
                "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
            }
        if kind in ("unassign", "uncc"):
            # gidgethub's `delete` discards the reply.
            confirmed((await client._make_request("DELETE", url, variables, data, _JSON))[0], "number")
            return []
        confirmed(reply := await client.post(url, variables, data=data), "number")
        listed = reply.get("assignees" if kind == "assign" else "requested_reviewers") or ()
        logins = {user["login"].lower() for user in listed}
        # Teams are not checked, since GitHub can put some of a team's members in its place.
        return [name for name in names if "/" not in name and name.lower() not in logins]

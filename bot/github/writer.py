"""Writes to one pull request on GitHub: its labels, comments, checks, people and card."""

from contextlib import suppress

from bot.github import board, merging, queries
from bot.github.app import repo_parts
from bot.github.check_writer import CheckWriter
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused
from bot.github.people import NamesRefused, PeopleWriter
from bot.model.announcements import Announcement, Kind, fingerprint
from bot.model.plan import Label
from bot.model.pulls import Event, Pull, Repo
from bot.model.records import OutboxItem
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutCheck, PutComment, RemoveLabel, Write

_REPO = "repos/{owner}/{repo}"
_ISSUE = _REPO + "/issues/{number}"
_PULL = _REPO + "/pulls/{number}"
_CANNOT_CREATE = "permission to create labels"
_NEEDS_ISSUES = "The label does not exist, and to create it the App needs the permission Issues: write."


class Writer:
    """Carries out the writes of one pull request's plan."""

    def __init__(self, client: Client, repo: Repo, pull: Pull) -> None:
        self._client = client
        self._checks = CheckWriter(client, repo.name)
        self._pull = pull
        self._owner = repo.owner
        self._names = repo_parts(repo.name) | {"number": str(pull.number)}
        self.announced: list[Announcement] = []
        """The comments and checks written so far, which GitHub's API may not show at once."""

    def _announce(self, kind: Kind, subject: str, value: str = "", about: str = "") -> None:
        self.announced.append(Announcement(about or str(self._pull.number), kind, subject, value, own=True))

    def _comment(self, id: int | None) -> Event | None:
        return next(
            (one for one in self._pull.timeline if one.kind == "comment" and one.comment_id == id), None
        )

    async def write(self, write: Write) -> None:
        match write:
            case AddLabels(labels):
                await self._add_labels([label.name for label in labels])
            case RemoveLabel(name):
                await self._remove_label(name)
            case PutCheck():
                await self._put_check(write)
            case PutComment(body, None):
                reply = await self._client.post(_ISSUE + "/comments", self._names, data={"body": body})
                self._announce("entry", confirmed(reply, "node_id"))
            case PutComment(body, id):
                url = f"{_REPO}/issues/comments/{id}"
                confirmed(await self._client.patch(url, self._names, data={"body": body}), "id", id)
                if old := self._comment(id):
                    self._announce("own_edit", old.id, fingerprint(old.text))
            case DeleteComment(id):
                await self._delete(f"{_REPO}/issues/comments/{id}", self._names)
                if old := self._comment(id):
                    self._announce("deletion", old.id)
            case MoveCard():
                await board.move_card(self._client, self._owner, self._pull.node_id, write)
            case OutboxItem():
                await self._send(write)

    async def create_label(self, label: Label) -> None:
        data = {"name": label.name, "color": label.color, "description": label.description}
        # Someone else made the label meanwhile. Any other problem shows when it is added.
        with suppress(Refused):
            await self._client.post(_REPO + "/labels", self._names, data=data)

    async def merge(self, method: str, commit: str) -> str:
        return await merging.merge(self._client, self._names, method, commit)

    async def _add_labels(self, names: list[str]) -> None:
        try:
            reply = await self._client.post(_ISSUE + "/labels", self._names, data={"labels": names})
        except Refused as refusal:
            # A label that is archived, or that the App may not create, must not keep the others off.
            if refusal.status != 422 and _CANNOT_CREATE not in refusal.message:
                raise
            if len(names) == 1:
                cannot_create = _CANNOT_CREATE in refusal.message
                raise NamesRefused({names[0]: _NEEDS_ISSUES if cannot_create else refusal.message}) from None
            refused: dict[str, str] = {}
            for name in names:
                try:
                    await self._add_labels([name])
                except NamesRefused as own:
                    refused |= own.reasons
            if refused:
                raise NamesRefused(refused) from None
        else:
            confirmed(reply[0] if isinstance(reply, list) and reply else None, "name")

    async def _delete(self, url: str, names: dict[str, str]) -> None:
        try:
            await self._client.delete(url, names)
        except Refused as refusal:
            if refusal.status != 404:
                raise

    async def _remove_label(self, name: str) -> None:
        if not name.strip("."):
            raise Refused(422, "a label named only by dots cannot be addressed")
        await self._delete(_ISSUE + "/labels{/name}", self._names | {"name": name})

    async def _put_check(self, write: PutCheck) -> None:
        id = await self._checks.put(write)
        old = next((one.external_id for one in self._pull.checks if one.id == write.replaces), "")
        self._announce("own_check", f"{id} {write.check.name}", old, write.commit)

    async def _send(self, item: OutboxItem) -> None:
        match item.kind:
            case "react":
                reply = await self._client.query(queries.REACT, subject=item.text, content=item.names[0])
                confirmed(reply, "addReaction")
            case "unlabel":
                for name in item.names:
                    await self._remove_label(name)
            case "assign" | "unassign" | "cc" | "uncc":
                await PeopleWriter(self._client, self._names).change(item.kind, item.names)
            case "close":
                await self._set("state", "closed")
            case "reopen":
                await self._set("state", "open")
            case "retitle":
                confirmed(
                    await self._client.patch(_PULL, self._names, data={"title": item.names[0]}), "title"
                )
            # While the item waited, as in a pause, someone may have chosen another base.
            case "retarget" if self._pull.base == item.names[0] and self._pull.state == "open":
                confirmed(await self._client.patch(_PULL, self._names, data={"base": item.names[1]}), "base")

    async def _set(self, field: str, value: str) -> None:
        confirmed(await self._client.patch(_PULL, self._names, data={field: value}), field, value)

"""Carrying out writes on one pull request."""

from contextlib import suppress
from typing import Any

from bot.github import board, queries
from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import Refused
from bot.model.plan import Label
from bot.model.pulls import Pull, Repo
from bot.model.records import Errand
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutCheck, PutComment, RemoveLabel, Write

_REPO = "repos/{owner}/{repo}"
_ISSUE = _REPO + "/issues/{number}"
_PULL = _REPO + "/pulls/{number}"


class Writer:
    def __init__(self, client: Client, repo: Repo, pull: Pull) -> None:
        self._client = client
        self._pull = pull
        self._owner = repo.owner
        self._names = repo_parts(repo.name) | {"number": str(pull.number)}

    async def write(self, write: Write) -> None:
        match write:
            case AddLabels(labels):
                await self._add_labels([label.name for label in labels])
            case RemoveLabel(name):
                await self._remove_label(name)
            case PutCheck():
                await self._put_check(write)
            case PutComment(body, None):
                await self._client.post(_ISSUE + "/comments", self._names, data={"body": body})
            case PutComment(body, id):
                await self._client.patch(f"{_REPO}/issues/comments/{id}", self._names, data={"body": body})
            case DeleteComment(id):
                await self._delete(f"{_REPO}/issues/comments/{id}", self._names)
            case MoveCard():
                await board.move_card(self._client, self._owner, self._pull.node_id, write)
            case Errand():
                await self._run_errand(write)

    async def create_label(self, label: Label) -> None:
        data = {"name": label.name, "color": label.color, "description": label.description}
        # Someone else made it meanwhile. Any other trouble shows when the label is added.
        with suppress(Refused):
            await self._client.post(_REPO + "/labels", self._names, data=data)

    async def merge(self, method: str, commit: str) -> None:
        """GitHub refuses, with 409, unless `commit` is still the head."""
        try:
            await self._client.put(
                _PULL + "/merge", self._names, data={"sha": commit, "merge_method": method}
            )
        except Refused as refusal:
            # A PUT whose connection drops is sent again, and then finds its own merge in the way.
            pull = await self._client.getitem(_PULL, self._names) if refusal.status == 405 else None
            if not (pull and pull["merged"] and pull["head"]["sha"] == commit):
                raise

    async def _add_labels(self, names: list[str]) -> None:
        try:
            await self._client.post(_ISSUE + "/labels", self._names, data={"labels": names})
        except Refused as refusal:
            # One that GitHub will not take, such as an archived one, must not keep the others off.
            if refusal.status != 422 or len(names) == 1:
                raise
            refused = []
            for name in names:
                try:
                    await self._add_labels([name])
                except Refused as own:
                    refused.append(f"{name}: {own.message}")
            if refused:
                raise Refused(422, "; ".join(refused)) from None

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
        check = write.check
        output: dict[str, Any] = {"title": check.title, "summary": check.summary}
        if check.annotations:
            output["annotations"] = [
                {
                    "path": problem.place.file,
                    "start_line": problem.place.line,
                    "end_line": problem.place.line,
                    "annotation_level": "failure",
                    "message": problem.message[:4000],
                }
                for problem in check.annotations[:50]
            ]
        data = {
            "name": check.name,
            "external_id": write.external_id,
            "status": check.status,
            "output": output,
        }
        data |= {key: value for key in ("conclusion", "details_url") if (value := getattr(check, key))}
        if write.replaces is None:
            await self._client.post(
                _REPO + "/check-runs", self._names, data=data | {"head_sha": write.commit}
            )
        else:
            await self._client.patch(f"{_REPO}/check-runs/{write.replaces}", self._names, data=data)

    async def _run_errand(self, errand: Errand) -> None:
        client, names = self._client, list(errand.names)
        reviewers = {
            "reviewers": [name for name in names if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
        }
        match errand.kind:
            case "react":
                await client.query(queries.REACT, subject=errand.text, content=names[0])
            case "unlabel":
                for name in names:
                    await self._remove_label(name)
            case "assign":
                issue = await client.post(_ISSUE + "/assignees", self._names, data={"assignees": names})
                # GitHub passes over those it will not assign, and still answers 201.
                assigned = {user["login"].lower() for user in issue.get("assignees") or ()}
                if not assigned >= {name.lower() for name in names}:
                    raise Refused(422, "not all of them could be assigned")
            case "unassign":
                await client.delete(_ISSUE + "/assignees", self._names, data={"assignees": names})
            case "cc":
                await client.post(_PULL + "/requested_reviewers", self._names, data=reviewers)
            case "uncc":
                await client.delete(_PULL + "/requested_reviewers", self._names, data=reviewers)
            case "close":
                await client.patch(_PULL, self._names, data={"state": "closed"})

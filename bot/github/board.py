"""Moves a pull request's card on a project board."""

from contextlib import suppress
from dataclasses import dataclass

import cachetools

from bot.github import queries
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Gone, Refused, Unavailable
from bot.model.writes import MoveCard


@dataclass(frozen=True)
class _Board:
    project: str
    field: str
    columns: dict[str, str]


# A board's ids rarely change. Where they have, the move is refused and they are read again.
_boards: cachetools.TTLCache[tuple[Client, str, int, str], _Board] = cachetools.TTLCache(1000, 600)
# Finding a card's id takes a write, so it is kept. The key is the client, the project and the pull request.
_cards: cachetools.LRUCache[tuple[Client, str, str], str] = cachetools.LRUCache(10_000)


async def _read(client: Client, owner: str, move: MoveCard) -> _Board:
    found = await client.query(queries.BOARD, owner=owner, number=move.project, field=move.field)
    project = (found["organization"] or {}).get("projectV2") or {}
    field = project.get("field") or {}
    columns = {option["name"].lower(): option["id"] for option in field.get("options", ())}
    return _Board(project.get("id", ""), field.get("id", ""), columns)


async def _move(client: Client, board: _Board, node_id: str, move: MoveCard) -> None:
    if not (option := board.columns.get(move.column.lower())):
        raise Refused(
            422, f"project {move.project} has no column {move.column!r} in its field {move.field!r}"
        )

    async def set_column(item: str) -> None:
        moved = await client.query(
            queries.MOVE_CARD, project=board.project, item=item, field=board.field, option=option
        )
        confirmed(moved, "updateProjectV2ItemFieldValue")
        _cards[key] = item

    if item := _cards.pop(key := (client, board.project, node_id), None):
        # Someone may have removed or archived the card since.
        with suppress(Refused, Gone):
            return await set_column(item)
    added = await client.query(queries.ADD_CARD, project=board.project, content=node_id)
    return await set_column(confirmed(added, "addProjectV2ItemById")["item"]["id"])


async def move_card(client: Client, owner: str, node_id: str, move: MoveCard) -> None:
    key = (client, owner, move.project, move.field)
    if board := _boards.get(key):
        try:
            return await _move(client, board, node_id, move)
        except (Refused, Gone):
            _boards.pop(key, None)
        except Unavailable:
            _boards.pop(key, None)
            raise
    board = _boards[key] = await _read(client, owner, move)
    return await _move(client, board, node_id, move)

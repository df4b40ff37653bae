"""Injects faults inside a GraphQL reply: pages that time out, and null list entries."""

from typing import Any

from bot.demo.github.errors import Json, Refusal
from bot.demo.github.faults import Faults
from bot.demo.github.graph.connections import Failure

_SLOW_LISTS = ("timelineItems", "commits", "contexts", "pullRequests", "reviews")
_TIMEOUT = "Something went wrong while executing your query. This may be the result of a timeout."


class Spoiler:
    """Applies the faults to one query. `timeout` is the reply to give in place of its result."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._loses = faults.take_lost_node()
        self.timeout: Refusal | None = None

    def check_page_size(self, field: str, arguments: Json) -> None:
        limit, size = self._faults.max_page_size, arguments.get("first") or arguments.get("last") or 0
        if limit is None or size <= limit or field not in _SLOW_LISTS:
            return
        if status := next(self._faults.timeout_statuses):
            self.timeout = Refusal(status, _TIMEOUT)
        raise Failure("RESOURCE_LIMITS_EXCEEDED", "Resource limits for this query exceeded.")

    def lose_node(self, field: str, nodes: list[Any]) -> list[Any]:
        """Return a list's entries, with the last one null if this query should lose one."""
        loss = self._loses
        if not (loss and nodes and field == loss.field and loss.hits != loss.times):
            return nodes
        loss.hits += 1
        self._loses = None
        if hasattr(nodes[-1], "close"):
            nodes[-1].close()  # A coroutine that will not be awaited.
        return [*nodes[:-1], loss.error and Failure(loss.error, "Could not resolve to a node.")]

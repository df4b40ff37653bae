"""Caches replies so that they can be asked for again with their ETags, since a 304 spends no budget."""

from collections.abc import Hashable

import cachetools

from bot.github.replies import Reply

MAX_BYTES = 8 * 1024 * 1024
_ENTRY_BYTES = 1500
_KEPT_HEADERS = ("etag", "content-type", "link")


def _size(reply: Reply) -> int:
    return _ENTRY_BYTES + len(reply.body)


class KeptReplies:
    """A cache of replies with one size limit for all installations.

    Bodies are kept as bytes, so that no caller can alter another's.
    """

    def __init__(self, most_bytes: int = MAX_BYTES) -> None:
        self._replies: cachetools.LRUCache[Hashable, Reply] = cachetools.LRUCache(most_bytes, _size)

    def find(self, key: Hashable) -> Reply | None:
        return self._replies.get(key)

    def keep(self, key: Hashable, reply: Reply) -> None:
        self._replies.pop(key, None)
        # One large file must not push out all the small replies, which are the ones that recur.
        if reply.status == 200 and "etag" in reply.headers and _size(reply) <= self._replies.maxsize / 8:
            headers = {name: reply.headers[name] for name in _KEPT_HEADERS if name in reply.headers}
            self._replies[key] = Reply(200, headers, reply.body)

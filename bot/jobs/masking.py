"""Hides secrets' values in what a job prints."""

import base64
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

_MASK = b"***"
_SHORTEST_LINE = 6
# Longer than any secret. It bounds what a job can make us hold back by printing half a secret for ever.
_MAX_HELD = 256 * 1024


def _forms(secret: str) -> set[bytes]:
    """The forms in which a secret may be printed: each of its lines, and its usual encodings."""
    lines = [line.strip().encode() for line in secret.strip().splitlines()]
    raw = secret.encode()
    # Base64 gives other letters for each of three alignments, and `base64` wraps its lines at 76.
    aligned = [base64.b64encode(raw[skip:][: (len(raw) - skip) // 3 * 3]) for skip in range(3)]
    wrapped = [aligned[0][start : start + 76] for start in range(0, len(aligned[0]), 76)]
    in_urls = (quote(secret, safe=""), quote(secret), quote_plus(secret))
    encoded = [*aligned, *wrapped, *(form.encode() for form in in_urls)]
    return {secret.strip().encode(), *(form for form in lines + encoded if len(form) >= _SHORTEST_LINE)}


class Masker:
    """Replaces each form of the given secrets with asterisks."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms = {form for secret in secrets for form in _forms(secret) if form}

    def _spans(self, data: bytes) -> list[tuple[int, int]]:
        found = []
        for form in self._forms:
            start = data.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = data.find(form, start + 1)
        joined: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if joined and start < joined[-1][1]:
                start, end = joined[-1][0], max(end, joined.pop()[1])
            joined.append((start, end))
        return joined

    def safe_length(self, data: bytes, at_most: int) -> int:
        """How much of a stream's start can be masked now, without cutting what may prove to be a secret."""
        cut = at_most
        for form in self._forms:
            start = data.find(form[:1], max(0, len(data) - len(form) + 1), cut)
            while start >= 0 and not form.startswith(data[start:]):
                start = data.find(form[:1], start + 1, cut)
            cut = cut if start < 0 else start
        cut = next((start for start, end in self._spans(data) if start < cut < end), cut)
        return cut if len(data) - cut <= _MAX_HELD else len(data)

    def mask(self, data: bytes) -> bytes:
        parts, position = [], 0
        for start, end in self._spans(data):
            parts += [data[position:start], _MASK]
            position = end
        return b"".join([*parts, data[position:]])

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

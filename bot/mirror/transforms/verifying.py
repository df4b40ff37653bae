"""The `verify` transform: changes nothing, and stops a file that has, or lacks, some text at this step."""

from bot.config.mirror.transforms import Verify
from bot.mirror.content import Irreversible, Untransformable, bytes_pattern


class Verifier:
    def __init__(self, rule: Verify) -> None:
        self._wanted, self._text = rule.match is not None, rule.match or rule.no_match or ""
        self._pattern = bytes_pattern(f"(?m){self._text}")

    def _complaint(self, content: bytes) -> str | None:
        text = content.decode(errors="replace").encode()
        found = self._pattern.search(text)
        if self._wanted:
            return None if found else f"nothing matches `{self._text}`, which a `verify` requires"
        line = found and text.count(b"\n", 0, found.start()) + 1
        return f"line {line} matches `{self._text}`, which a `verify` forbids" if found else None

    def forward(self, content: bytes) -> bytes:
        if complaint := self._complaint(content):
            raise Untransformable(complaint)
        return content

    def backward(self, old: bytes, edited: bytes) -> bytes:
        if complaint := self._complaint(edited):
            raise Irreversible(complaint)
        return edited

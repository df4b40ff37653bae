"""The `strip` transform: removes marked blocks, and puts them back into an edited file."""

import re

from bot.config.mirror.transforms import USUAL_MARKERS, Markers
from bot.mirror.content import Irreversible, PrivateText, Unplaced, Untransformable, is_binary, lines_of
from bot.mirror.placement import Edit
from bot.mirror.transforms.pieces import Piece, first_indent, line_at, with_pieces

# How a manual or a comment speaks of the markers: in backticks, or as a pair with no text between them.
_MENTION = re.compile(
    rb"""BEGIN-INTERNAL['"]?(?:[ ](?:and|to|or)[ ]|[ ]?/[ ]?)['"]?END-INTERNAL
    | (?<!`)`++[^`\w]{0,8}(?:BEGIN|END)-INTERNAL[^`\w]{0,8}`++
    | ((?<!`)`++[^`]*+`++)  # Other code, matched so that its closing backtick opens nothing.""",
    re.VERBOSE,
)


class Stripper:
    def __init__(self, markers: Markers) -> None:
        self._begin, self._end = markers.begin.encode(), markers.end.encode()
        longest_first = sorted((self._begin, self._end), key=len, reverse=True)
        self._marker = re.compile(b"|".join(map(re.escape, longest_first)))

    def is_marked(self, content: bytes) -> bool:
        return self._begin in content or self._end in content

    def _markers_in(self, line: bytes) -> list[bytes]:
        return self._marker.findall(line)

    def split(self, content: bytes) -> tuple[list[bytes], dict[int, bytes]]:
        """Return the lines that stay, and the marked text by the index of the line that it comes before."""
        kept: list[bytes] = []
        blocks: dict[int, list[bytes]] = {}
        opened = 0
        for number, line in enumerate(lines_of(content), 1):
            markers = self._markers_in(line)
            (blocks.setdefault(len(kept), []) if opened or markers else kept).append(line)
            for marker in markers:
                if marker == self._end and not opened:
                    raise Untransformable(
                        f"line {number}: {self._end.decode()} has no {self._begin.decode()}"
                    )
                if marker == self._begin and opened:
                    raise self._unclosed(opened)
                opened = number if marker == self._begin else 0
        if opened:
            raise self._unclosed(opened)
        return kept, {index: b"".join(lines) for index, lines in blocks.items()}

    def _unclosed(self, line: int) -> Untransformable:
        return Untransformable(f"line {line}: {self._begin.decode()} is not closed by {self._end.decode()}")

    def without_blocks(self, content: bytes) -> bytes:
        return b"".join(self.split(content)[0])

    def _refuse_bare_returns(self, content: bytes) -> None:
        """Refuse bare carriage returns, which make it unclear what the author meant to hide.

        An editor shows several lines where git sees one.
        """
        for number, line in enumerate(lines_of(content) if b"\r" in content else (), 1):
            if b"\r" in line.strip() and self.is_marked(line):
                raise Untransformable(
                    f"line {number}: a strip marker among lines that end in a carriage return alone; "
                    "end them with LF or CRLF"
                )

    def forward(self, content: bytes) -> bytes:
        if not is_binary(content):
            if not self.is_marked(content):
                return content
            self._refuse_bare_returns(content)
            return self.without_blocks(content)
        if self.is_marked(content.replace(b"\0", b"")):
            raise Untransformable("a strip marker in a binary or UTF-16 file, which cannot be stripped")
        return content

    def private(self, content: bytes) -> list[PrivateText]:
        if is_binary(content) or not self.is_marked(content):
            return []
        kept, blocks = self.split(content)
        return [PrivateText(text, line_at(kept, i - 1), line_at(kept, i)) for i, text in blocks.items()]

    def backward(self, old: bytes, edited: bytes) -> bytes:
        """Return `edited` with the blocks of `old` put back where their neighbours prove that they belong."""
        if self.is_marked(edited):
            raise Irreversible("it holds a strip marker")
        if not self.is_marked(old):
            return edited
        kept, blocks = self.split(old)
        lines = lines_of(edited)
        edit, pieces = Edit(kept, lines), []
        for index, block in blocks.items():
            # Markers are comments, which some people do not indent.
            inner = [line for line in lines_of(block) if line.strip() and not self.is_marked(line)]
            place = edit.place_between(index, first_indent(inner or [block]))
            if place is None:
                raise Unplaced(f"it changes the lines around the stripped block after public line {index}")
            pieces.append(Piece(place, place, block))
        return with_pieces(lines, pieces)


class UsualStripper(Stripper):
    """Strips BEGIN-INTERNAL blocks where no `strip` asks for it, so it must not trip on BACKEND-INTERNAL."""

    def __init__(self) -> None:
        super().__init__(USUAL_MARKERS)
        self._marker = re.compile(rb"BEGIN-INTERNAL|(?<![A-Z])END-INTERNAL")

    def _markers_in(self, line: bytes) -> list[bytes]:
        markers = super()._markers_in(line)
        rest = _MENTION.sub(rb"\1", line) if markers else b""
        is_sentence = re.search(rb"\w", rest) is not None and not self._marker.search(rest)
        return [] if is_sentence else markers

    def is_marked(self, content: bytes) -> bool:
        return super().is_marked(content) and any(map(self._markers_in, content.split(b"\n")))

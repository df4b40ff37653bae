"""Forbidden words and markers are found in any encoding, and marked blocks need no setting to stay in."""

import bz2
import gzip
import io
import lzma
import os
import zipfile

import pytest

from bot.config.mirror.schema import MirrorConfig
from bot.mirror import Refusal
from bot.mirror.archives import unpacked
from bot.mirror.content import Untransformable
from bot.mirror.layout import Layout
from bot.mirror.leaks import Forbidden
from tests.mirror.world import BLOCK

WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
WORDS = [
    *(("Jäger", encoding) for encoding in [*WIDE, "latin-1", "cp850", "mac-roman", "cp037"]),
    *(("机密", encoding) for encoding in [*WIDE, "gbk", "gb18030"]),
    *(("機密", encoding) for encoding in ["shift_jis", "euc_jp", "iso2022_jp", "big5"]),
    *(("тайна", encoding) for encoding in ["cp1251", "koi8-r", "cp866", "iso8859-5"]),
    ("Œuvre", "cp1252"),
    ("Łódź", "iso8859-2"),
    ("기밀", "euc-kr"),
    ("secret", "cp500"),
]


def layout(**settings):
    sides = {"public": {"url": "/public"}, "internal": {"url": "/internal"}}
    return Layout(MirrorConfig.model_validate({"version": 1, **sides, **settings}))


def is_found(pattern, content):
    return Forbidden([pattern], None).found_in(os.fsdecode(content)) == pattern


@pytest.mark.parametrize(("word", "encoding"), WORDS)
def test_a_forbidden_word_is_found_in_any_encoding(word, encoding):
    assert is_found(f"^x = {word}$", f"one\r\nx = {word}\r\ntwo".encode(encoding))
    assert not is_found(word, f"one\nx = {word[:-1]}\n".encode(encoding))


@pytest.mark.parametrize(
    ("pattern", "content", "found"),
    [
        ("J.ger", "Jäger".encode("latin-1"), True),
        ("(?i)jäger", "JÄGER".encode("cp1252"), True),
        (r"\x{673a}\x{5bc6}", "机密".encode("gbk"), True),
        ("Jäger", "Ja\u0308ger".encode(), True),
        ("Jäger", rb'{"name": "J\u00e4ger"}', True),
        ("机密", b"\1\0\2" + "机密".encode("utf-16-le"), True),
        ("^secret$", b"one\rsecret\rtwo", True),
        (r"\p{Cyrillic}", "Jäger 机密".encode(), False),
    ],
)
def test_a_pattern_applies_to_the_text_however_it_is_spelled(pattern, content, found):
    assert is_found(pattern, content) == found


def test_an_encoded_word_stops_the_export_unless_its_line_is_public_already(world):
    world.configure(forbid=["Jäger"])
    world.land(world.pull(1, {"a.rc": os.fsdecode("Jäger\n".encode("utf-16"))}))
    world.internal.commit({"a.rc": os.fsdecode("Jäger\nmore\n".encode("utf-16"))})
    world.mirror.export()
    world.internal.commit({"a.rc": os.fsdecode("Jäger\nmore\nProject Jäger\n".encode("utf-16"))})
    assert "a.rc, line 3" in str(world.refused(Refusal.LEAK, world.mirror.export))


@pytest.mark.parametrize(
    "content",
    [
        *("# 内部开始\nplan\n# 内部结束\n".encode(encoding) for encoding in [*WIDE, "gbk"]),
        *(BLOCK.encode(encoding) for encoding in [*WIDE, "cp037"]),
        ("机" * 5000 + "\n" + BLOCK).encode("utf-16"),
    ],
    ids=lambda content: content[:6].hex(),
)
def test_a_marker_that_cannot_be_stripped_in_its_encoding_is_refused(content):
    with pytest.raises(Untransformable):
        layout(transforms=[{"strip": {"begin": "内部开始", "end": "内部结束"}}]).forward(("a",), content)


@pytest.mark.parametrize(
    "transforms",
    [
        [],
        [{"strip": {"begin": "<<", "end": ">>"}}],
        [{"strip": {"begin": "BEGIN-INTERNAL", "end": "END-INTERNAL", "paths": ["*.py"]}}],
    ],
)
def test_the_usual_markers_are_stripped_whatever_the_transforms(transforms):
    rules = layout(transforms=transforms, allow_markers=["docs/**"])
    kept = "BACKEND-INTERNAL = '表'\n".encode("shift_jis")
    assert rules.forward(("a.txt",), kept + BLOCK.encode()) == kept
    assert rules.forward(("docs/a.txt",), BLOCK.encode()) == BLOCK.encode()


@pytest.mark.parametrize(
    "line",
    [
        "Text between BEGIN-INTERNAL and END-INTERNAL stays inside.",
        "Open a block with `# BEGIN-INTERNAL`, and close",
        "it with ``END-INTERNAL``.",
        "# The mirror strips BEGIN-INTERNAL/END-INTERNAL blocks.",
    ],
)
def test_a_sentence_about_the_usual_markers_goes_out_and_comes_in(line):
    rules, text = layout(transforms=[]), f"{line}\n".encode()
    assert rules.forward(("a.md",), text + BLOCK.encode()) == text
    assert rules.backward(("a.md",), b"", text) == text


@pytest.mark.parametrize(
    "block",
    [
        "`BEGIN-INTERNAL`\nzeus\n`END-INTERNAL`\n",
        '"//": "BEGIN-INTERNAL",\n"zeus": 1,\n"//": "END-INTERNAL",\n',
        "`a` <!-- BEGIN-INTERNAL --> `zeus` <!-- END-INTERNAL --> `b`\n",
        "# BEGIN-INTERNAL\nzeus needs no `END-INTERNAL` here\nzeus\n# END-INTERNAL\n",
    ],
)
def test_quotes_near_the_usual_markers_publish_no_block(block):
    assert layout(transforms=[]).forward(("a.md",), f"a\n{block}".encode()) == b"a\n"


def test_an_import_keeps_a_block_that_no_strip_names(empty):
    empty.configure(transforms=[])
    empty.start({"a": f"one\n{BLOCK}two\nthree\nfour\n"})
    empty.land(empty.pull(1, {"a": "one\ntwo\nthree\n4\n"}))
    assert empty.internal.files()["a"] == f"one\n{BLOCK}two\nthree\n4\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "latin-1"])
def test_a_text_that_cannot_be_replaced_in_its_encoding_is_refused(encoding):
    rules = layout(transforms=[{"replace": {"internal": "Jäger", "public": "Widgets"}}])
    assert rules.forward(("a",), "Bär\n".encode(encoding)) == "Bär\n".encode(encoding)
    with pytest.raises(Untransformable, match="replace"):
        rules.forward(("a",), "Jäger\n".encode(encoding))


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", content)
    return file.getvalue()


def test_compressed_files_are_searched(world):
    text = b"see corp.example\n" * 20
    for pack in (gzip.compress, bz2.compress, lzma.compress, zipped):
        assert text in unpacked(pack(gzip.compress(text)))
    assert len(unpacked(gzip.compress(bytes(10**6)), limit=1000)) < 10**5
    world.internal.commit({"clean.zip": os.fsdecode(zipped("fine")), "damaged.zip": "PK\3\4"})
    world.mirror.export()
    world.internal.commit({"plan.docx": os.fsdecode(zipped(text))})
    assert "plan.docx (unpacked)" in str(world.refused(Refusal.LEAK, world.mirror.export))

import json

import pytest

from bot.github.characters import storable


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("a\0b", "a\ufffdb"),
        ("\ud800 \udfff \udc00\ud800", "\ufffd \ufffd \ufffd\ufffd"),
        ("\ud83d\U0001f600", "\ufffd\U0001f600"),
        ("\\\0", "\\\ufffd"),
        ("\\u0000 and \\ud800, spelled out", "\\u0000 and \\ud800, spelled out"),
        ("caf\xe9 \U0001f600 \x01", "caf\xe9 \U0001f600 \x01"),
    ],
    ids=ascii,
)
def test_only_characters_that_cannot_be_stored_are_replaced(typed, kept):
    assert json.loads(storable(json.dumps(typed).encode())) == kept


def test_bytes_that_are_not_utf_8_are_replaced():
    assert json.loads(storable(b'"a\xffb"')) == "a\ufffdb"

"""Damaged files of signatures: each is refused by name, or is stored and can be listed."""

import itertools
import json
from contextlib import closing
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.problems import InvalidFile
from bot.service.cla import signatures
from bot.service.cla.import_dates import read_moment
from bot.service.cla.import_file import ImportOptions, read_signatures
from bot.store.database import Database
from tests.support.pieces import ODD, texts

WANTED = ImportOptions("acme", datetime(2026, 6, 1, tzinfo=UTC))
SIGNER = {"name": "signer", "id": 7, "created_at": "2024-03-31T14:05:00Z", "pullRequestNo": 3}
FILES = [
    "User Name,Gist URL,Signed At,Revoked At,Signed for Organization,Name\n"
    'signer,u,2024-03-31T14:05:00Z,2025-01-02,FALSE,"A, B"\n',
    'Github ID,LF_ID,Name,Email,Date Signed\nsigner,lf,A B,a@example.com,"Mar 31, 2024"\n',
    "login;id;date\nsigner;7;31.03.2024 14:05\n",
    "Signers\n@signer\n- other # a note\n",
    json.dumps({"signedContributors": [SIGNER]}),
]
DAMAGE = texts(
    *[",", ";", "|", '"', "'", "\n", " ", "#", "=", "-", "+", ":", "/", ".", "0", "9" * 20, "1e999", "null"],
    *["[", "]", "{", "}", "\\u0000", "\\ud800", "\0", "\udcff", "login", "lfid", "name", "date", *ODD],
    most=3,
)
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 12), DAMAGE), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("signers") / "signers"


@pytest.fixture(scope="module")
def database():
    with closing(Database.open("sqlite:///:memory:")) as opened:
        yield opened


def store_and_forget(connection, entries):
    with connection.begin_nested() as savepoint:
        signatures.add_imported(connection, entries)
        listed = signatures.signers(connection, details=True)
        savepoint.rollback()
    return listed


def import_damaged(file, database, text, edits):
    for place, length, damage in edits:
        at = place * len(text) // 1000
        text = text[:at] + damage + text[at + length :]
    file.write_bytes(text.encode(errors="surrogateescape"))
    try:
        entries = read_signatures(file, WANTED).archive.entries
    except InvalidFile as refusal:
        assert refusal.problems
        assert all(one.message and one.place.line >= 1 for one in refusal.problems)
        return
    # PostgreSQL takes no NUL in text.
    assert b"\\u0000" not in msgspec.json.encode(entries).replace(b"\\\\", b"")
    listed = database.call(store_and_forget, entries)
    assert bool(listed) == any(one.action == "sign" for one in entries)


@given(text=st.sampled_from(FILES), edits=EDITS)
def test_another_tools_file(file, database, text, edits):
    import_damaged(file, database, text, edits)


TIMES = ["0001-01-01T00:00:00+14:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-14:00"]
VALUES = [None, "", "\0", -1, 2**63, 1.5, [], {"\0": "\0"}, "sign", "revoke", "erase", *TIMES]


@pytest.mark.parametrize("source", FILES[::4])
def test_an_export_with_any_one_value_changed(file, database, source):
    file.write_text(source)
    export = msgspec.to_builtins(read_signatures(file, WANTED).archive)
    first, *others = export["entries"]
    for name, value in itertools.product(first, VALUES):
        import_damaged(file, database, json.dumps(export | {"entries": [first | {name: value}, *others]}), [])


@given(
    texts("2024", "03", "31", "99", "0", "Mar", "pm", "GMT", "Z", "T", "h", "e9", *"-/.,:+ ()", *ODD),
    st.sampled_from([None, "day-first", "month-first"]),
)
def test_a_date_is_refused_or_has_a_zone(text, order):
    try:
        moment = read_moment(text, order)
    except ValueError:
        return
    assert moment.at.tzinfo is UTC

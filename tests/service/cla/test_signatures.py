"""The CLA's record, on both databases."""

# ruff: noqa: F811

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.cla import Agreement, ListChange, Listing, LoginLookup, ServedText, Signature, SignatureEntry
from bot.model.people import Account
from bot.model.plan import Entries
from bot.service.cla import agreements, companies, logins, signatures
from bot.service.pulls import records
from bot.store.database import Database
from bot.store.work_queue import Key
from tests.policy.cases import AUTHOR, START, snapshot_of
from tests.store.test_store import claim, db, server, url  # noqa: F401

pytestmark = pytest.mark.xdist_group("postgres")
DAY, LOGIN = timedelta(days=1), AUTHOR.login.lower()
AGREEMENT = Agreement("acme", "1", "Text", "0" * 64)


def imported(login, action="sign", at=START, **more):
    return SignatureEntry(
        f"{login}-{action}",
        "acme",
        action,
        login,
        None,
        at,
        imported_at=START,
        claim=LoginLookup(START),
        **more,
    )


def test_an_awaited_login_is_looked_up_first_and_bound_only_once(db):
    db.call(records.enter, replace(snapshot_of(), agreements=(AGREEMENT,)), Entries())
    db.call(signatures.add_imported, [imported("0-first"), imported(LOGIN, details={"name": "Private"})])
    assert db.call(logins.next_logins, 1) == [LOGIN]
    assert db.call(signatures.in_force, [AUTHOR]) == ()
    db.call(logins.settle, {LOGIN: (AUTHOR.id, START), "0-first": (5, START + timedelta(seconds=1))})
    db.call(logins.settle, {LOGIN: (999, START - DAY), "0-first": (6, START - DAY)})
    assert [one.id for one in db.call(signatures.signers)] == [None, AUTHOR.id]

    for days, version in enumerate("12"):
        db.call(agreements.serve, [replace(AGREEMENT, version=version)], START + days * DAY)
    assert [one.version for one in db.call(signatures.in_force, [AUTHOR, Account(999, LOGIN)])] == ["1"]
    assert db.call(signatures.erase, db.call(signatures.signers)[1], START, "asked") == 1
    db.call(signatures.drop_old_pages)
    assert len(db.call(signatures.in_force, [AUTHOR])) == 1
    db.call(signatures.add_imported, [imported(LOGIN, "revoke", START + DAY)])
    assert db.call(signatures.in_force, [AUTHOR]) == ()


def test_signing_again_within_the_second_of_a_revocation_counts(db):
    signature = Signature("acme", "1", "0" * 64, AUTHOR, START, "a comment")
    db.call(signatures.sign, signature)
    db.call(signatures.revoke, signature, START + timedelta(milliseconds=500), "")
    db.call(signatures.sign, signature)
    assert db.call(signatures.in_force, [AUTHOR]) == (signature,)


def test_a_listing_made_during_a_pass_is_not_missed(db):
    listing = Listing("acme", "partner", "account", AUTHOR.login, AUTHOR.id)
    db.call(companies.record, ListChange("a", "add", listing, Account(9, "manager"), START))
    db.call(records.enter, snapshot_of(), Entries())
    assert [one.key for one in claim(db)] == [Key("pull", 1, 7)]


@pytest.mark.parametrize("at", [None, START], ids=["undated", "dated"])
@pytest.mark.parametrize("first", ["bound", "nobody", "by id"])
def test_importing_a_signature_again_does_not_give_it_to_the_logins_next_holder(db, at, first):
    original, stranger = imported(LOGIN, at=at, version="1"), Account(999, LOGIN)
    known = replace(original, claim=None, account_id=AUTHOR.id)
    db.call(signatures.add_imported, [known if first == "by id" else original])
    db.call(logins.settle, {LOGIN: (AUTHOR.id, START - DAY) if first == "bound" else None})
    again = replace(original, id="again", version="2", claim=LoginLookup(at or START + 30 * DAY))
    db.call(signatures.add_imported, [again])
    db.call(logins.settle, {LOGIN: (stranger.id, START - DAY)})
    assert db.call(signatures.in_force, [stranger]) == ()
    versions = [one.version for one in db.call(signatures.in_force, [AUTHOR])]
    assert versions == ([] if first == "nobody" else ["1", "2"])


def test_an_undated_list_does_not_give_a_dated_signature_to_a_younger_account(db):
    undated = replace(imported(LOGIN, at=None), id="undated", claim=LoginLookup(START + 30 * DAY))
    db.call(signatures.add_imported, [undated, imported(LOGIN), imported(LOGIN, "revoke", START + DAY)])
    db.call(logins.settle, {LOGIN: (999, START + 9 * DAY)})
    assert db.call(signatures.in_force, [Account(999, LOGIN)]) == ()


def test_a_logins_next_holder_keeps_a_later_signature_of_their_own(db):
    later = replace(imported(LOGIN, at=START + 30 * DAY), id="later", claim=LoginLookup(START + 30 * DAY))
    db.call(signatures.add_imported, [replace(imported(LOGIN), claim=None, account_id=AUTHOR.id), later])
    db.call(logins.settle, {LOGIN: (999, START + 9 * DAY)})
    assert [one.at for one in db.call(signatures.in_force, [Account(999, LOGIN)])] == [later.at]


def test_erased_details_leave_no_copy_where_sqlite_was_built_not_to_overwrite(tmp_path):
    people = [imported(f"u{n}", details={"name": f"Private {n} " * 9}) for n in range(200)]
    with closing(Database.open(f"sqlite:///{tmp_path}/record")) as database:
        database.call(lambda connection: connection.exec_driver_sql("PRAGMA secure_delete=OFF").close())
        database.call(signatures.add_imported, people)
        database.call(signatures.erase, database.call(signatures.signers)[5], START, "asked")
        database.call(signatures.drop_old_pages)
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"Private 6 " in stored and b"Private 5 " not in stored


def test_an_imported_record_of_texts_keeps_their_order_and_the_served_words_stand(db):
    def text(version, days):
        at = START + days * DAY
        return ServedText("acme", version, AGREEMENT.sha256, "Other words", at, at)

    db.call(agreements.serve, [AGREEMENT], START)
    db.call(agreements.add_imported, [text("1", -9), text("2", -5)])
    assert db.call(agreements.first_versions) == {"acme": "1"}
    assert db.call(agreements.last_version, "acme") == "1"
    assert [one.text for one in db.call(agreements.served)] == ["Text", "Other words"]
    db.call(agreements.serve, [replace(AGREEMENT, version="2")], START)
    assert [one.text for one in db.call(agreements.served)] == ["Text", "Text"]


async def test_a_form_that_is_posted_several_times_at_once_is_recorded_once(db):
    def slowly(connection, write, *args):
        is_new = write(connection, *args)
        time.sleep(0.02)  # Keeps the transaction open while the others read.
        return is_new

    signature = Signature("acme", "1", "0" * 64, AUTHOR, START, "the form")
    listing = Listing("acme", "firm", "domain", "firm.example")
    signed = [db.run(slowly, signatures.sign_once, signature, {}) for _ in range(4)]
    assert sum(await asyncio.gather(*signed)) == 1
    changes = [ListChange(str(id), "add", listing, AUTHOR, START) for id in range(4)]
    assert sum(await asyncio.gather(*(db.run(slowly, companies.record, one) for one in changes))) == 1

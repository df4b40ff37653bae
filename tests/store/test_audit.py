"""The audit trail and pauses, on both databases."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy
from alembic import command, config

from bot import store
from bot.config.server.notifications import Destination
from bot.model.controls import AuditEntry, Pause, Target
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.model.people import Account
from bot.model.records import Grant
from bot.service.controls import pauses
from bot.service.notifications import alerts
from bot.service.notifications import store as notice_store
from bot.service.pulls import records
from bot.service.sync import store as sync_store
from bot.store import audit, repos, tables, work_queue
from bot.store.database import Database
from tests.support.postgres import shared_postgres

NOW = datetime(2026, 1, 1, tzinfo=UTC)
MAINTAINER = Account(7, "maintainer")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return shared_postgres(request.config).new_database()


def store_before_the_trail(url, grants):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(store.__file__).with_name("migrations")))
        command.upgrade(settings, "0002")
        for grant, revoked_at in grants:
            values = {name: value for name, value in vars(grant).items() if name != "account"}
            who = {"account_id": grant.account.id, "login": grant.account.login}
            row = {"repo_id": 1, "pull": 5, "id": grant.id, "revoked_at": revoked_at, **who, **values}
            connection.execute(tables.grants.insert().values(row))
    engine.dispose()


def test_one_trail_has_each_grant_override_and_revocation_once_from_before_the_upgrade_on(url):
    hours = [NOW + timedelta(hours=n) for n in range(5)]
    approval = Grant("approve", MAINTAINER, "a" * 40, "main", hours[0], "review", "approve")
    override = Grant(
        "override", MAINTAINER, "a" * 40, "main", hours[1], "c", "override", "act", "lint", "Flaky"
    )
    store_before_the_trail(url, [(approval, hours[2]), (override, None)])
    with closing(Database.open(url)) as db:
        db.call(audit.granted, 1, 5, [approval, override])
        for _ in range(2):
            db.call(records.revoke, 1, 5, [approval.id, override.id], hours[3])
        db.call(audit.add, AuditEntry(hours[4], "export", repo_id=2, detail="odd \0 \udcff"))
        newest, *rest = db.call(audit.page)
        assert newest.detail == "odd \ufffd ?"
        assert [(one.action, one.actor, one.subject, one.detail, one.at) for one in reversed(rest)] == [
            ("grant", "maintainer", "approve", "", hours[0]),
            ("override", "maintainer", "override lint", "Flaky", hours[1]),
            ("revoke", "", "approve", "given by maintainer", hours[2]),
            ("revoke", "", "override lint", "given by maintainer", hours[3]),
        ]
        assert db.call(audit.page, 2, rest[0].serial, repo_ids=[1], pull=5) == rest[1:3]


def test_a_pause_puts_its_work_back_and_a_notice_is_stored_once(url):
    with closing(Database.open(url)) as db:
        db.call(repos.remember, 1, "acme/library", 1, NOW)
        pause = Pause(Target("repo"), "admin", "Why", NOW)
        assert [db.call(pauses.put, pause) for _ in range(2)] == [True, False]
        assert db.call(pauses.stopping, 1, "landing") == pause
        db.call(work_queue.make_due, work_queue.Key("pull", 1, 5), 3600)
        assert [db.call(pauses.lift, pause.target, "admin", NOW) for _ in range(2)] == [True, False]
        assert [claim.key.pull for claim in db.call(work_queue.claim, ["pull"], "one", 5)[0]] == [5]

        db.call(sync_store.put_status, MirrorStatus(1, "main", NOW, Flow(fault=Fault("leak", "", "", NOW))))
        for _ in range(2):
            db.call(alerts.check_alerts, {"ops": Destination(issue="acme/ops#1")}, NOW)
        message = db.call(notice_store.next_message, "ops", NOW)
        assert (len(message.notices), db.call(notice_store.next_message, "ops", NOW)) == (1, message)

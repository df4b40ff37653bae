"""The way from shadow to live, in the database alone."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from bot.config.server.modes import RepoModes
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.model.modes import FEATURES, EffectiveModes, RepoSurvey
from bot.model.records import OutboxItem
from bot.model.shadow import Memory, Observation, PlannedAction
from bot.service.app.service import MODE_CLEAN_UPS
from bot.service.controls import mode_store, modes
from bot.service.doctor import machine
from bot.service.pulls import records
from bot.service.shadow import go_live
from bot.service.shadow import store as shadow_store
from bot.service.shadow.go_live import NotReady
from bot.store import audit, replicas, repos, tables, work_queue
from bot.store.database import Database
from bot.text.shadow import CHECKS_END, HOLDS_UNHEEDED
from bot.text.shadow import step as in_words
from tests.policy.cases import HEAD, START
from tests.support.controls import invoke

LIVE, SHADOW, OFF = (RepoModes(mode=mode) for mode in ("live", "shadow", "off"))


@pytest.fixture
def db():
    with closing(Database.open("sqlite:///:memory:")) as database:
        database.call(repos.remember, 1, "acme/library", 1, START)
        yield database


def follow(db, *entries):
    def step(connection, entry):
        stored = mode_store.lock(connection, 1)
        modes.change(connection, 1, stored, modes.following(stored, entry, START), MODE_CLEAN_UPS)

    for entry in entries:
        db.call(step, entry)


def preview(db):
    return db.call(go_live.preview, db.call(repos.find, 1))


def confirm(db, now=START, surveyed=True):
    if surveyed and not (stored := db.call(mode_store.find, 1)).survey:
        db.call(mode_store.put, 1, replace(stored, survey=RepoSurvey("", "rules")))
    return db.call(go_live.confirm, db.call(repos.find, 1), "terminal:operator", now)


def test_what_was_always_live_stays_so_and_what_was_held_falls_no_further_than_shadow():
    assert modes.following(EffectiveModes(), LIVE, START) == EffectiveModes()
    asked = modes.following(modes.following(EffectiveModes(), OFF, START), LIVE, START)
    assert asked.pending == asked.features("shadow") == FEATURES


def test_a_preview_says_how_much_of_the_backlog_it_lacks(db):
    follow(db, OFF, LIVE)
    assert preview(db).unseen is None
    db.call(repos.set_swept_rules, 1, "digest")
    assert preview(db).unseen is None
    db.call(mode_store.put, 1, replace(db.call(mode_store.find, 1), survey=RepoSurvey("digest", "new")))
    for number, previewed, rules in (
        (1, FEATURES, "new"),
        (2, ("size",), "new"),
        (3, None, ""),
        (4, FEATURES, "old"),
    ):
        db.call(work_queue.make_due, work_queue.Key("pull", 1, number), 60)
        if previewed:
            seen = Observation(number, "", "", HEAD, "open", START, previewed=previewed, rules=rules)
            db.call(shadow_store.save, 1, seen, Memory())
    assert (preview(db).seen, preview(db).unseen) == (1, 3)
    db.call(go_live.note_seen, 1, preview(db), START)
    db.call(work_queue.make_due, work_queue.Key("pushed", 1))
    assert preview(db).unseen is None
    with pytest.raises(NotReady, match="whether a push"):
        confirm(db)


def test_a_partial_preview_does_not_spare_the_check_of_permissions(db):
    follow(db, OFF, LIVE)
    db.call(go_live.note_seen, 1, preview(db), START)
    with pytest.raises(NotReady, match="yet to read the App's permissions"):
        confirm(db, surveyed=False)


def test_a_reaction_is_shown_as_people_see_it():
    assert in_words(PlannedAction("commands", "react", "THUMBS_UP")).endswith(" 👍")


def test_a_preview_counts_for_a_day_and_only_for_the_features_that_it_showed(db):
    follow(db, SHADOW, RepoModes(mode="shadow", features={"size": "live"}))
    db.call(go_live.note_seen, 1, preview(db), START)
    with pytest.raises(NotReady):
        confirm(db, START + timedelta(hours=25))
    assert confirm(db) == ("size",)

    follow(db, RepoModes(mode="shadow", features={"size": "live", "board": "live"}))
    db.call(go_live.note_seen, 1, preview(db), START)
    follow(db, LIVE)
    with pytest.raises(NotReady):
        confirm(db)
    assert db.call(mode_store.find, 1).features("live") == ("size",)


def test_errands_left_undone_are_dropped_as_their_feature_stops_being_live(db):
    db.call(
        records.add_to_outbox,
        1,
        7,
        [OutboxItem(name, "close", feature=name) for name in ("stale", "commands")],
    )
    follow(db, RepoModes(mode="live", features={"stale": "off"}))
    assert db.call(lambda connection: [row.id for row in connection.execute(tables.errands.select())]) == [
        "commands"
    ]


def test_in_a_rolling_deploy_the_older_replica_only_takes_live_away(db):
    def replica(id, entry, started_at):
        db.call(replicas.beat, id, id, "1", 60, False)
        db.call(lambda one: one.execute(table.update().where(table.c.id == id).values(started_at=started_at)))
        control = modes.ModeControl(db, {"*": entry}, id, lambda: START, MODE_CLEAN_UPS)
        return lambda: db.call(control.in_force, db.call(repos.find, 1))

    table = tables.replicas
    old, new = replica("old", OFF, 1), replica("new", LIVE, 2)
    assert old().is_off
    assert new().pending == FEATURES
    db.call(go_live.note_seen, 1, preview(db), START)
    assert old() == new() == old()
    assert [entry.subject for entry in db.call(audit.page)] == ["shadow", "off"]

    assert confirm(db) == FEATURES
    assert old().is_off
    assert new().pending == FEATURES
    db.call(replicas.leave, "new")
    assert old().is_off


@pytest.mark.parametrize(
    ("entry", "warnings"),
    [
        (RepoModes(mode="live", features={"size": "shadow"}), []),
        (SHADOW, [CHECKS_END]),
        (
            RepoModes(mode="live", features={"review": "shadow", "landing": "off"}),
            [CHECKS_END, HOLDS_UNHEEDED],
        ),
    ],
)
def test_doctor_and_then_the_log_warn_of_what_leaving_live_leaves_undone(tmp_path, entry, warnings):
    settings, config = (
        Settings(tmp_path, f"sqlite:///{tmp_path}/db"),
        ServerConfig(version=1, modes={"*": entry}),
    )
    with closing(Database.open(settings.database_url)) as db, capture_logs() as logged:
        db.call(repos.remember, 1, "acme/library", 1, START)
        db.call(repos.set_swept_rules, 1, "digest")
        db.call(repos.remember, 2, "acme/new", 1, START)
        assert " ".join(one.remedy for one in machine.going_back(settings, config)) == " ".join(warnings)
        control = modes.ModeControl(db, config.modes, "only", lambda: START, MODE_CLEAN_UPS)
        for known in db.call(repos.active) * 2:
            db.call(control.in_force, known)
        assert [(line["repo"], line["mind"]) for line in logged] == [
            ("acme/library", one) for one in warnings
        ]
        assert not list(machine.going_back(settings, config))


def test_going_live_with_jobs_but_not_review_says_that_hold_stops_nothing(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/pullwright.db")) as db:
        db.call(repos.remember, 1, "acme/library", 1, START)
        follow(db, SHADOW, RepoModes(mode="shadow", features={"commands": "live", "jobs": "live"}))
        db.call(mode_store.put, 1, replace(db.call(mode_store.find, 1), survey=RepoSurvey("", "rules")))
    for line in ("preview acme/library --partial", "go-live acme/library"):
        assert (
            HOLDS_UNHEEDED in invoke({"PULLWRIGHT_DATA_DIR": str(tmp_path)}, "shadow", *line.split()).output
        )

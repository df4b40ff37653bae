"""The dashboard's queries, on SQLite and on a real PostgreSQL."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from bot.model.progress import Progress, Reasons
from bot.service.dashboard import queries as page_queries
from bot.service.pulls import summary
from bot.service.pulls.summary import Selection
from bot.store import repos
from bot.store.database import Database
from tests.support.dashboard import charge
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.xdist_group("postgres")
START, OPEN, CLOSED = datetime(2026, 1, 1, tzinfo=UTC), 2**40, 2


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    on_disk = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/store.db" if on_disk else shared_postgres(request.config).new_database()
    with closing(Database.open(url)) as database:
        yield database


def _fill(connection):
    def put(repo_id, pull, stage, shadow=False):
        waits_for = ("Odd",) if pull % 2 else ()
        line = Progress(repo_id, pull, "t", "Author", stage, START - timedelta(pull), waits_for, "", shadow)
        summary.save(connection, line, Reasons("head", "main", START))

    for pull in range(1, 10):
        put(OPEN, pull, "review" if pull < 6 else "testing")
    put(OPEN, 9, "merged")
    put(OPEN, 11, "review", shadow=True)
    put(CLOSED, 1, "review")
    repos.remember(connection, OPEN, "Acme/Library", 1, START)
    for repo_id, days_ago in ((OPEN, 1), (OPEN, 30), (CLOSED, 1)):
        charge(connection, repo_id, "here", 2.5, days_ago)
    repos.raise_visibility_version(connection, OPEN)
    repos.raise_visibility_version(connection, OPEN)


def test_pages_of_the_queue_run_across_stages_and_hold_only_what_was_chosen(db):
    db.call(_fill)

    def pages(chosen):
        counts = db.call(summary.tally, chosen)[OPEN]
        ordered = {stage: counts[stage] for stage in ("review", "testing")}
        return [[one.pull for one in db.call(summary.page, chosen, ordered, skip, 3)] for skip in (0, 3, 6)]

    assert pages(Selection([OPEN])) == [[5, 4, 3], [2, 1, 8], [7, 6]]
    assert pages(Selection([OPEN], [OPEN], "odd", "AUTHOR")) == [[11, 5, 3], [1, 7], []]
    assert db.call(summary.tally, Selection([])) == {}
    assert [one.pull for one in db.call(summary.lately_over, Selection([OPEN]), 5)] == [9]
    week = db.call(page_queries.spent, [OPEN], datetime.now(UTC) - timedelta(6.5), 7)
    assert week == [page_queries.Spent(5, "here", OPEN, 2.5)]
    assert db.call(repos.named, "acme/library").id == OPEN
    assert db.call(repos.named, "acme/\0") is None
    assert db.call(repos.visibility_versions) == {OPEN: 2}

from contextlib import closing

from sqlalchemy import event

from bot.store import replicas, work_queue
from bot.store.database import Database, LockOrder, at_commit


def test_writes_at_commit_go_by_rank_and_not_by_name_or_arrival(tmp_path):
    written = []

    def early_name(_, items):
        written.append(items)

    def late_name(_, items):
        written.append(items)

    def work(connection):
        at_commit(connection, LockOrder.QUEUE, early_name, "first job")
        at_commit(connection, LockOrder.CHANGES, late_name, "change")
        at_commit(connection, LockOrder.QUEUE, early_name, "second job")

    with closing(Database.open(f"sqlite:///{tmp_path}/bot.db")) as database:
        database.call(work)
    assert written == [["change"], ["first job", "second job"]]


def test_queue_rows_are_locked_last(tmp_path):
    statements = []

    def work(connection):
        event.listen(connection, "before_cursor_execute", lambda *call: statements.append(call[2]))
        work_queue.make_due(connection, work_queue.Key("pull", 1, 1))
        replicas.announce_change(connection, "rules")

    with closing(Database.open(f"sqlite:///{tmp_path}/bot.db")) as database:
        database.call(work)
    assert [statement.split()[2] for statement in statements] == ["changes", "work"]

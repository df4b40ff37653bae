"""How long 100,000 signatures take to import, and whether they slow a check.

Run `.venv/bin/python benchmarks/signatures.py`. It exits 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection

from bot.model.people import Account
from bot.model.pulls import Commit, Identity, Pull
from bot.service.cla import companies, logins, signatures
from bot.store.database import Database

COUNT = 100_000
IMPORT_SECONDS = 10
SLOWDOWN = 1.5
START = datetime(2020, 1, 1, tzinfo=UTC)
HEADER = (
    "User Name,Repository Owner,Repository Name,CLA Title,Gist URL,Gist Version,Signed At,Revoked At,Name"
)


def cla_assistant(count: int) -> str:
    """Logins only, a personal field for each, and one in fifty revoked."""
    rows = [HEADER]
    for number in range(count):
        at = START + timedelta(minutes=17 * number)
        revoked = (at + timedelta(days=9)).isoformat() if number % 50 == 49 else ""
        rows.append(
            f"user{number},acme,a,CLA,https://gist.example/1,v1,{at.isoformat()},{revoked},Name {number}"
        )
    return "\n".join(rows)


def time_import(folder: Path, count: int) -> float:
    folder.mkdir(exist_ok=True)
    (file := folder / "signers.csv").write_text(cla_assistant(count))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PULLWRIGHT_")}
    command = [
        sys.executable,
        "-m",
        "bot",
        "cla",
        "import",
        str(file),
        "--agreement",
        "acme",
        "--version",
        "1",
    ]
    settings = {"PULLWRIGHT_DATA_DIR": str(folder), "PULLWRIGHT_DATABASE_URL": f"sqlite:///{folder}/store.db"}
    started = time.perf_counter()
    subprocess.run(command, env=inherited | settings, check=True, capture_output=True)
    return time.perf_counter() - started


def read_for_a_check(connection: Connection, pull: Pull) -> float:
    """All that a check reads of the record."""
    started = time.perf_counter()
    assert len(signatures.in_force(connection, pull.people())) == 5
    logins.pending_for(connection, pull.people())
    companies.concerning(connection, pull)
    return time.perf_counter() - started


def time_checks(small: Path, large: Path) -> list[float]:
    """In turns, so that a busy machine slows both alike."""
    people = [Account(number + 1, f"user{number}") for number in range(5)]
    authors = tuple(Identity(one.login, f"{one.login}@example.com", one) for one in people)
    pull = Pull(1, people[0], "main", "b", "h", START, START, commits=(Commit("h", authors),))
    with (
        closing(Database.open(f"sqlite:///{small}/store.db")) as few,
        closing(Database.open(f"sqlite:///{large}/store.db")) as many,
    ):
        for database in (few, many):
            database.call(logins.settle, {one.login: (one.id, START) for one in people})
        times = [[database.call(read_for_a_check, pull) for database in (few, many)] for _ in range(300)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        time_import(small, 10)
        before = os.times()
        first = time_import(large, COUNT)
        after = os.times()
        again = time_import(large, COUNT)
        few, many = time_checks(small, large)
    print(f"Importing {COUNT:,} signatures: {first:.1f} s (target {IMPORT_SECONDS} s); again: {again:.1f} s")
    busy = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"The first import used {busy:.1f} s of processor time; the load was {os.getloadavg()[0]:.1f}")
    print(f"A check's reads: {few * 1000:.2f} ms with 10 on record, {many * 1000:.2f} ms with {COUNT:,}")
    return int(first > IMPORT_SECONDS or many > few * SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())

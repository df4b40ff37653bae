"""A PostgreSQL server of the tests' own, on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.network import free_port
from tests.support.programs import program, skip_if_slow_to_start

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, folder):
        skip_if_slow_to_start("postgresql")
        self._initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or program(
            "initdb"
        )
        self._folder, self._port = Path(folder), free_port()
        self.url = f"postgresql://bot@127.0.0.1:{self._port}/"
        """It lacks a database name."""
        self._run("initdb", "--auth=trust", "--username=bot", "--encoding=UTF8", "--locale=C", "--no-sync")

    def _run(self, name, *args):
        command = [self._initdb.with_name(name), "-D", self._folder / "data", *args]
        subprocess.run(command, user=_USER, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        # No test cuts the machine's power, and without fsync a crashed server is back in a moment.
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def crash(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-m", "immediate")

    def log(self):
        return (self._folder / "log").read_text()

    def new_database(self):
        """The URL of an empty one."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url + "postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url + name

    @contextmanager
    def hung(self):
        """Its sockets stay open, and nothing answers on them."""

        def send(number, pids):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        pids = [int((self._folder / "data" / "postmaster.pid").read_text().split()[0])]
        with psycopg.connect(self.url + "postgres", autocommit=True) as connection:
            send(signal.SIGSTOP, pids)
            pids += [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]
        try:
            send(signal.SIGSTOP, pids)
            yield
        finally:
            send(signal.SIGCONT, pids)


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def postgres():
    """Yields the server's URL, less a database name."""
    with postgres_server() as server:
        yield server.url


_SHARED = pytest.StashKey[Postgres]()


def shared_postgres(config):
    """One server for all the tests of a process, each of which makes a database of its own."""
    if _SHARED not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[_SHARED] = stack.enter_context(postgres_server())
    return config.stash[_SHARED]

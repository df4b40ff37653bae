"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.network import free_port
from tests.support.programs import program


@contextmanager
def postgres():
    """Yields the server's URL, less a database name."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or program("initdb")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *args):
            command = [initdb.with_name(name), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "--auth=trust", "--username=bot", "--encoding=UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"postgresql://bot@127.0.0.1:{port}/"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")

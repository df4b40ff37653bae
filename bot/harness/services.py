"""Waits for a job's services, which share its pod and so its `localhost`."""

import socket
import time

from .workspace import Workspace

_LONGEST_WAIT = 300


def _is_listening(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), timeout=1).close()
    except OSError:
        return False
    return True


def wait_for_all(workspace: Workspace) -> bool:
    """Wait until every service accepts connections on its ports. False if one does not in time."""
    seconds = min(_LONGEST_WAIT, workspace.plan["timeout"])
    deadline = time.monotonic() + seconds
    for name, ports in workspace.plan["services"].items():
        for port in ports:
            while not _is_listening(port):
                if time.monotonic() > deadline:
                    workspace.say(f"The service {name} did not open port {port} in {seconds:g} s.")
                    return False
                time.sleep(0.1)
    return True

"""A program that hangs, and tells when it is gone."""

import os
from contextlib import suppress


class Stalled:
    """Its script holds a named pipe open for as long as it lives: at most until the block ends."""

    def __init__(self, folder):
        self._pipe, self._begun = folder / "stalled", folder / "begun"
        hang = f"while test -e {self._pipe}; do sleep 1; done"
        self.script = f"exec 3>{self._pipe}; touch {self._begun}; {hang}"

    def __enter__(self):
        os.mkfifo(self._pipe)
        self._reading = os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK)
        return self

    def __exit__(self, *_):
        self._pipe.unlink()
        os.close(self._reading)

    def on_push_to(self, repository):
        (hook := repository / "hooks/pre-receive").parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\n{self.script}\n")
        hook.chmod(0o755)

    def has_begun(self):
        return self._begun.exists()

    def has_ended(self):
        with suppress(BlockingIOError):
            return os.read(self._reading, 1) == b""
        return False

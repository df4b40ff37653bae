"""Reads the `KEY=VALUE` lines that a job writes to `$PULLWRIGHT_OUTPUT`, for later jobs' `if`."""

import re

from bot.jobs.masking import Masker

MAX_OUTPUT_BYTES = 4096
_LINE = re.compile(r"([\w-]{1,64})=([^\0]*)", re.ASCII)


def read_outputs(data: bytes, masker: Masker) -> dict[str, str] | None:
    """Return the last value of each key, or None if a line has another form."""
    found = {}
    for line in masker.mask(data).decode("utf-8-sig", "replace").splitlines():
        if match := _LINE.fullmatch(line.strip()):
            found[match[1]] = match[2]
        elif line.strip():
            return None
    return found

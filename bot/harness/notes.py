"""Passes findings from the job's own Python processes to the harness, as lines of JSON in a file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

LONGEST_TEXT = 1000


def settings(kit: Path) -> dict[str, Any]:
    found: dict[str, Any] = json.loads((kit / "settings.json").read_bytes())
    return found


def say(text: str) -> None:
    print(f"[pullwright] {text}", flush=True)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:LONGEST_TEXT]


def add(kit: Path, kind: str, **fields: object) -> None:
    """Append a note in a single write, so that lines from several processes do not mix."""
    with (kit / "notes").open("ab", buffering=0) as file:
        file.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")


def read(kit: Path) -> list[dict[str, Any]]:
    found = []
    with suppress(OSError), (kit / "notes").open("rb") as file:
        for line in file:
            with suppress(ValueError):
                found.append(json.loads(line))
    return [note for note in found if isinstance(note, dict)]

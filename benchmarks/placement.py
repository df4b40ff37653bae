"""Measures where an import leaves a private block, on real edits, beside `git merge-file`.

    .venv/bin/pip download --no-deps jax==0.6.0 -d wheels   # and each later version
    .venv/bin/python -m benchmarks.placement wheels/jax-0.6.0-*.whl wheels/jax-0.6.1-*.whl ...

One block is planted between two statements of each function that changed from one wheel to the next.
Python's parser then says where it ended up. Each block that the mirror misplaces, or alone refuses, is
named. Exits 1 if it misplaces any, or refuses more than the merge.
"""

import argparse
import ast
import random
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from bot.config.mirror.transforms import Markers
from bot.mirror.content import Irreversible, lines_of
from bot.mirror.transforms.stripping import Stripper

STRIPPER = Stripper(Markers(begin="BEGIN-INTERNAL", end="END-INTERNAL"))
CALL = "planted_call()"
Function = ast.FunctionDef | ast.AsyncFunctionDef


def bodies(node: ast.AST, scope: str = "") -> Iterator[tuple[str, ast.AST, list[ast.stmt]]]:
    """Each list of statements, with the dotted name of its function or class, and the node that owns it."""
    scope += f".{node.name}" if isinstance(node, Function | ast.ClassDef) else ""
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield scope, node, value
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from bodies(child, scope)


def functions(source: bytes) -> dict[str, bytes]:
    lines, found = lines_of(source), {}
    for scope, node, _ in bodies(ast.parse(source)):
        if isinstance(node, Function):
            found[scope] = found.get(scope, b"") + b"".join(lines[node.lineno - 1 : node.end_lineno])
    return found


def plantings(old: bytes, new: bytes, chance: random.Random) -> Iterator[tuple[str, bytes]]:
    """For each function that was edited or removed, its name and the old file with a block in it."""
    before, after, lines, places = functions(old), functions(new), lines_of(old), {}
    for scope, _, body in bodies(ast.parse(old)):
        if scope in before and before[scope] != after.get(scope):
            own_lines = (s for s in body if not lines[s.lineno - 1][: s.col_offset].strip())
            places.setdefault(scope, []).extend(
                s for s in own_lines if lines[s.lineno - 1].strip()[:4] != b"elif"
            )
    for scope, statements in places.items():
        if statements:
            statement = chance.choice(statements)
            first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
            at, indent = chance.choice([first - 1, statement.end_lineno]), " " * statement.col_offset
            block = "".join(f"{indent}{line}\n" for line in ("# BEGIN-INTERNAL", CALL, "# END-INTERNAL"))
            yield scope, b"".join([*lines[:at], block.encode(), *lines[at:]])


class Place(NamedTuple):
    function: str
    owner: str
    """The first line of the statement whose body holds the block."""
    beside: set[str]
    """The first and last lines of the statements next to it."""
    scopes: set[str]
    """Every function and class in the file."""


def end_lines(node: ast.AST) -> tuple[str, str]:
    lines = ast.unparse(node).split("\n")
    return lines[0], lines[-1]


def place_of(source: bytes) -> Place | None:
    """None if the block is no statement of its own."""
    try:
        found = list(bodies(ast.parse(source)))
    except SyntaxError:
        return None
    line = source[: source.index(CALL.encode())].count(b"\n") + 1
    for scope, owner, body in found:
        for index, statement in enumerate(body):
            if statement.lineno == line and isinstance(statement, ast.Expr):
                beside = body[max(index - 1, 0) : index] + body[index + 1 : index + 2]
                return Place(
                    scope,
                    end_lines(owner)[0],
                    {line for one in beside for line in end_lines(one)},
                    {f[0] for f in found},
                )
    return None


def verdict(planted: bytes, result: bytes | None) -> str:
    if result is None:
        return "refused"
    was, now = place_of(planted), place_of(result)
    if not was or not now:
        return "misplaced"
    if was.function == now.function:
        is_other_body = (
            now.owner != was.owner and now.owner.encode() in planted and not was.beside & now.beside
        )
        return "misplaced" if is_other_body else "same function"
    is_renamed = was.function not in now.scopes and now.function not in was.scopes
    is_alike = any(get_close_matches(line, now.beside, cutoff=0.8) for line in was.beside)
    return (
        "moved with its statements" if was.beside & now.beside or (is_renamed and is_alike) else "misplaced"
    )


def by_mirror(planted: bytes, new: bytes) -> bytes | None:
    try:
        return STRIPPER.backward(planted, new)
    except Irreversible:
        return None


def by_merge(planted: bytes, old: bytes, new: bytes) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("ours", planted), ("base", old), ("theirs", new)):
            Path(folder, name).write_bytes(content)
        command = ["git", "merge-file", "--stdout", "ours", "base", "theirs"]
        done = subprocess.run(command, cwd=folder, capture_output=True)
    return None if done.returncode else done.stdout


def changed_files(wheels: list[Path]) -> Iterator[tuple[str, bytes, bytes]]:
    for older, newer in pairwise(map(zipfile.ZipFile, wheels)):
        for name in sorted(set(older.namelist()) & set(newer.namelist())):
            if name.endswith(".py") and older.read(name) != newer.read(name):
                yield name, older.read(name), newer.read(name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, ours, theirs = random.Random(options.seed), Counter[str](), Counter[str]()
    for name, old, new in changed_files(options.wheels):
        for scope, planted in plantings(old, new, chance):
            placed, merged = by_mirror(planted, new), by_merge(planted, old, new)
            mirror = verdict(planted, placed)
            merge = mirror if merged == placed else verdict(planted, merged)
            ours[mirror] += 1
            theirs[merge] += 1
            if mirror == "misplaced" or (mirror == "refused" and merge not in ("refused", "misplaced")):
                print(f"{name}, {scope[1:]}: {mirror}; by the merge: {merge}", file=sys.stderr)
    print(f"| Of {ours.total():,} blocks | The mirror | `git merge-file` |\n|---|---|---|")
    for kind in ("same function", "moved with its statements", "refused", "misplaced"):
        print(f"| {kind.capitalize()} | {ours[kind]:,} | {theirs[kind]:,} |")
    return int(ours["misplaced"] > 0 or ours["refused"] > theirs["refused"])


if __name__ == "__main__":
    sys.exit(main())

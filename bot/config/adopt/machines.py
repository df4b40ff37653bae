"""Translates a job's `runs-on` and `strategy.matrix` into accelerators and a matrix."""

import itertools
import math
import re
from collections.abc import Mapping

from bot.config.adopt.reading import Settings, Untranslatable, items, pairs, texts
from bot.config.loader.document import Node
from bot.config.rules.matrix import MAX_CELLS, fill, flat
from bot.model.accelerators import UnknownAccelerator, lookup

# Runners on GKE are named after their machine type. Some generations count two cores for each chip.
_TPU_MACHINES = {
    "ct4p": ("v4", 2), "ct5lp": ("v5e", 1), "ct5p": ("v5p", 2), "ct6e": ("v6e", 1), "tpu7x": ("tpu7x", 2),
}  # fmt: skip
_TPU = re.compile(rf"(?:.*-)?({'|'.join(_TPU_MACHINES)})-(?:\d+|standard|hightpu)-(\d{{1,3}})t(?:pu)?")
_GPU = re.compile(r"linux-.*-([a-z]\d+)-(\d{1,2})gpu")
_CPU = re.compile(r"ubuntu-(?:latest|slim|\d\d\.\d\d)(?:-arm)?|linux-(?:x86|arm64)-[cent]\d[a-z]?-\d+|cpu")
_SAY_NO_MORE = ("self-hosted", "linux", "x64", "arm64", "tpu", "gpu")


def _accelerator(label: str) -> str | None:
    if _CPU.fullmatch(label):
        return "cpu"
    if found := _TPU.fullmatch(label):
        generation, cores = _TPU_MACHINES[found[1]]
        label = f"{generation}-{int(found[2]) * cores}"
    elif found := _GPU.fullmatch(label):
        label = f"{found[1]}-{found[2]}"
    try:
        return lookup(label).name
    except UnknownAccelerator:
        return None


def _machine(runs_on: Node, cell: Settings) -> dict[str, str]:
    try:
        labels = [fill(label, flat(cell)).lower() for label in texts(runs_on)]
    except ValueError as error:
        raise Untranslatable(runs_on, str(error)) from None
    named = {_accelerator(label) for label in labels if label not in _SAY_NO_MORE}
    if len(named) != 1 or not (accelerator := named.pop()):
        raise Untranslatable(runs_on, f"no pool is known to match the runner `{', '.join(labels)}`")
    on_arm = any(re.search(r"\barm(64)?\b", label) for label in labels)
    return {"accelerator": accelerator, "arch": "arm64" if on_arm else "amd64"}


def _entries(node: Node | None) -> list[Settings]:
    return [{key: value.plain() or "" for key, value in pairs(entry).items()} for entry in items(node)]


def _covers(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_covers(value, whole.get(key)) for key, value in part.items())
    return part == whole


def _cells(matrix: Node, axes: Settings) -> list[Settings]:
    """List the combinations as Actions does: an `include` extends each one that it does not contradict."""
    included = _entries(matrix.child("include"))
    if math.prod(map(len, axes.values())) > MAX_CELLS or len(included) > MAX_CELLS:
        raise Untranslatable(matrix, f"its matrix has more than {MAX_CELLS} combinations")
    excluded = _entries(matrix.child("exclude"))
    grid = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()) if row]
    grid, added = [cell for cell in grid if not any(_covers(entry, cell) for entry in excluded)], []
    for entry in included:
        extended = [cell for cell in grid if all(cell[key] == entry[key] for key in entry if key in axes)]
        for cell in extended:
            cell.update(entry)
        added += [] if extended else [entry]
    cells = grid + added
    for value in (value for cell in cells for value in cell.values()):
        if not all(isinstance(one, str) for one in (value.values() if isinstance(value, dict) else [value])):
            raise Untranslatable(matrix, "its matrix holds lists, or mappings inside mappings")
    return cells


def _matrix(matrix: Node | None) -> tuple[Settings, list[Settings]]:
    """Return a matrix with the same combinations, and those combinations."""
    if matrix is None:
        return {}, [{}]
    if not isinstance(matrix.value, Mapping) or "${{" in str(matrix.plain()):
        raise Untranslatable(matrix, "its matrix is worked out as it runs")
    axes: Settings = {
        key: [item.plain() for item in items(node)]
        for key, node in matrix.value.items()
        if key not in ("include", "exclude")
    }
    if not (cells := _cells(matrix, axes)):
        raise Untranslatable(matrix, "its matrix is empty")
    if "include" in matrix.value:
        return {"include": cells}, cells
    return axes | ({"exclude": _entries(matrix.child("exclude"))} if "exclude" in matrix.value else {}), cells


def _with_names(cells: list[Settings]) -> list[Settings]:
    """Name each mapping by its first value where that tells them apart, to keep the checks' names short."""
    for axis in {axis for cell in cells for axis in cell}:
        values = [cell[axis] for cell in cells if axis in cell]
        if all(isinstance(value, dict) and value and "name" not in value for value in values):
            distinct = {tuple(value.values()) for value in values}
            if len({each[0] for each in distinct}) == len(distinct):
                for cell in (cell for cell in cells if axis in cell):
                    cell[axis] = {"name": next(iter(cell[axis].values()))} | cell[axis]
    return cells


def machines_of(runs_on: Node, strategy_matrix: Node | None) -> Settings:
    """Return a job's `accelerator`, `arch` and `matrix`."""
    matrix, cells = _matrix(strategy_matrix)
    machines, keys = [_machine(runs_on, cell) for cell in cells], Settings()
    for key, default in (("accelerator", "cpu"), ("arch", "amd64")):
        values = {machine[key] for machine in machines}
        if any(key in cell for cell in cells) and (key == "accelerator" or len(values) > 1):
            raise Untranslatable(
                strategy_matrix or runs_on, f"the matrix key `{key}` would choose the machine"
            )
        if len(values) > 1:
            cells = [cell | {key: machine[key]} for cell, machine in zip(cells, machines, strict=True)]
            matrix, keys[key] = {"include": _with_names(cells)}, f"${{{{ matrix.{key} }}}}"
        elif values != {default}:
            keys[key] = values.pop()
    return keys | ({"matrix": matrix} if matrix else {})

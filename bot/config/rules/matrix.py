"""A job's matrix, which turns one rule into several checks."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from bot.config.loader.fields import Many
from bot.config.loader.validation import Section, did_you_mean

MAX_CELLS = 256
_PLACEHOLDER = re.compile(r"\$\{\{ *matrix\.([\w-]+(?:\.[\w-]+)?) *\}\}")

Cell = Mapping[str, str]
"""One combination. The value of an axis that holds mappings is spread over keys such as `tpu.cores`."""


def _text_or_flat_mapping(value: object) -> object:
    parts = list(value.values()) if isinstance(value, dict) else [value]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise ValueError("a matrix value is text, or a mapping of texts such as `{type: v5e-8, cores: 8}`")
    return value


_Value = Annotated[str | dict[str, str], BeforeValidator(_text_or_flat_mapping)]


def flat(entry: Mapping[str, _Value]) -> dict[str, str]:
    """Spread the mappings in a combination over keys such as `tpu.cores`."""
    cell: dict[str, str] = {}
    for axis, value in entry.items():
        cell |= (
            {axis: value}
            if isinstance(value, str)
            else {f"{axis}.{key}": text for key, text in value.items()}
        )
    return cell


def label(cell: Cell) -> str:
    """Name a combination by its values. A mapping with the key `name` gives only that."""
    named = {key.removesuffix("name") for key in cell if key.endswith(".name")}
    return ", ".join(
        text for key, text in cell.items() if key.endswith(".name") or not key.startswith(tuple(named))
    )


class Matrix(Section):
    """Any other key is an axis, with a list of values. An `accelerator` axis sets the job's accelerator."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Many[_Value]] = Field(init=False)

    exclude: tuple[dict[str, _Value], ...] = ()
    """Combinations to leave out. An entry need not name every axis."""
    include: tuple[dict[str, _Value], ...] = ()
    """More combinations, added after `exclude`. Each is a check of its own."""

    @model_validator(mode="after")
    def _has_cells(self) -> Self:
        axes = self.__pydantic_extra__
        if math.prod(map(len, axes.values())) + len(self.include) > MAX_CELLS:
            raise ValueError(f"more than {MAX_CELLS} combinations; use fewer values")
        known: dict[str, list[str]] = {}
        for key, text in (
            pair for axis in axes for each in axes[axis] for pair in flat({axis: each}).items()
        ):
            known.setdefault(key, []).append(text)
        for axis, value in (pair for entry in self.exclude for pair in flat(entry).items()):
            if axis not in known:
                raise ValueError(f"`exclude` names no axis `{axis}`; {did_you_mean(axis, known)}")
            if value not in known[axis]:
                raise ValueError(
                    f"`exclude` names no value `{value}`; {did_you_mean(value, set(known[axis]))}"
                )
        if not self.cells() or not all(self.include):
            raise ValueError("a matrix needs at least one combination, and each needs a value")
        return self

    def cells(self) -> list[Cell]:
        axes = self.__pydantic_extra__
        grid = [flat(dict(zip(axes, row, strict=True))) for row in itertools.product(*axes.values()) if row]
        kept = [
            cell
            for cell in grid
            if not any(entry.items() <= cell.items() for entry in map(flat, self.exclude))
        ]
        added = [
            flat({axis: entry[axis] for axis in axes if axis in entry} | entry) for entry in self.include
        ]
        return [*kept, *(cell for cell in added if cell not in kept)]


def has_placeholder(text: str) -> bool:
    return _PLACEHOLDER.search(text) is not None


def fill(text: str, cell: Cell) -> str:
    """Put a combination's values in place of each `${{ matrix.AXIS }}`."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in cell:
            raise ValueError(f"the matrix gives no `{match[1]}` here; {did_you_mean(match[1], cell)}")
        return cell[match[1]]

    return _PLACEHOLDER.sub(value, text)

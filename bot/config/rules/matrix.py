"""A job's matrix, which turns one rule into several checks."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from bot.config.loader.fields import Many
from bot.config.loader.validation import Section, did_you_mean

MAX_CELLS = 256
_PLACEHOLDER = re.compile(r"\$\{\{ *matrix\.([\w-]+) *\}\}")

Cell = Mapping[str, str]


class Matrix(Section):
    """Any other key is an axis, with a list of values. An `accelerator` axis sets the job's accelerator."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Many[str]] = Field(init=False)

    exclude: tuple[dict[str, str], ...] = ()
    """Combinations to leave out. An entry need not name every axis."""
    include: tuple[dict[str, str], ...] = ()
    """More combinations, added after `exclude`. Each is a check of its own."""

    @model_validator(mode="after")
    def _has_cells(self) -> Self:
        axes = self.__pydantic_extra__
        if math.prod(map(len, axes.values())) + len(self.include) > MAX_CELLS:
            raise ValueError(f"more than {MAX_CELLS} combinations; use fewer values")
        for axis, value in (pair for entry in self.exclude for pair in entry.items()):
            if axis not in axes:
                raise ValueError(f"`exclude` names no axis `{axis}`; {did_you_mean(axis, axes)}")
            if value not in axes[axis]:
                raise ValueError(f"`exclude` names no value `{value}`; {did_you_mean(value, axes[axis])}")
        if not self.cells() or not all(self.include):
            raise ValueError("a matrix needs at least one combination, and each needs a value")
        return self

    def cells(self) -> list[Cell]:
        axes = self.__pydantic_extra__
        grid = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()) if row]
        kept = [cell for cell in grid if not any(entry.items() <= cell.items() for entry in self.exclude)]
        added = [{axis: entry[axis] for axis in axes if axis in entry} | entry for entry in self.include]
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

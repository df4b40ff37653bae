"""Times functions on the base and the head, alternately. The bot does the statistics."""

import gc
import math
import numbers
import random
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from . import notes
from .trees import Missing, Tree

_TURN_SECONDS = 0.01
_MAX_CALLS = 1000


class _Side:
    """The base's or the head's version of one function. After its first error it does nothing more."""

    def __init__(self, jax: Any, tree: Tree | None, target: str) -> None:
        self._jax, self._tree = jax, tree
        self.seconds: list[float] = []
        self.error = ""
        self.missing = tree is None
        self._attempt(lambda: self._compile(target))

    @property
    def works(self) -> bool:
        return not (self.error or self.missing)

    def _attempt(self, step: Callable[[], float]) -> float:
        if self._tree and self.works:
            with self._tree.entered():
                try:
                    return step()
                except Missing as error:
                    self.missing, self.error = True, str(error)
                except (Exception, SystemExit) as error:
                    traceback.print_exc()
                    self.error = notes.describe(error)
        return 0

    def _compile(self, target: str) -> float:
        assert self._tree
        self._call = self._tree.function(target)
        if callable(result := self._call()):
            self._call, result = result, result()
        leaves = self._jax.tree.leaves(self._jax.block_until_ready(result))
        if not any(hasattr(leaf, "dtype") or isinstance(leaf, numbers.Number) for leaf in leaves):
            raise TypeError("The function returns no array, so there is nothing to wait for.")
        self._tree.check_is_apart()
        return 0

    def _median(self, calls: int) -> float:
        times = []
        for _ in range(calls):
            began = time.perf_counter()
            self._jax.block_until_ready(self._call())
            times.append(time.perf_counter() - began)
        return statistics.median(times)

    def turn(self, calls: int) -> float:
        return self._attempt(lambda: self._median(calls))


def _calls_in_a_turn(jax: Any, sides: list[_Side]) -> int:
    slowest = max(1e-9, *(side.turn(3) for side in sides))
    calls = min(_MAX_CALLS, math.ceil(_TURN_SECONDS / slowest))
    if jax.process_count() > 1:
        # The VMs must make the same calls, or a collective would wait for ever.
        calls = int(import_module("jax.experimental.multihost_utils").broadcast_one_to_all(calls))
    return calls


def _time(jax: Any, base: _Side, head: _Side, rounds: int) -> None:
    calls = _calls_in_a_turn(jax, [base, head])
    # Each goes first equally often. The shuffle avoids periodic noise, and its seed keeps the VMs in step.
    orders = [(base, head) if index % 2 else (head, base) for index in range(rounds)]
    random.Random(0).shuffle(orders)
    gc.collect()
    for order in orders:
        for side in order:
            side.seconds.append(side.turn(calls))


def main(kit: Path) -> None:
    wanted = notes.settings(kit)["benchmarks"]
    try:
        jax = import_module("jax")
    except ModuleNotFoundError:
        notes.add(kit, "probe", problem="no-jax")
        raise
    checkout = Path(wanted["head"])
    head_tree = Tree(checkout, checkout, kit.parent, jax.config)
    base_tree = Tree(Path(wanted["base"]), checkout, kit.parent, jax.config) if wanted["base"] else None
    for target in wanted["functions"]:
        notes.say(f"Timing {target}")
        # Load the head first, so that anything that cannot be loaded twice fails on the base.
        head = _Side(jax, head_tree, target)
        base = _Side(jax, base_tree if head.works else None, target)
        if head.works:
            _time(jax, base, head, wanted["rounds"])
        notes.add(
            kit, "timing", function=target, new=base.missing,
            base=base.seconds if base.works else [], base_error="" if base.missing else base.error,
            head=head.seconds if head.works else [], head_error=head.error,
        )  # fmt: skip
        del base, head  # Their arrays may fill the device.
    sys.stdout.flush()

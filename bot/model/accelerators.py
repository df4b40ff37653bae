"""Lists the accelerators: `cpu`, the GPUs, and the TPU slices, which follow Google's naming rules."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from bot.model.spelling import nearest

Kind = Literal["cpu", "gpu", "tpu"]
Shape = tuple[int, ...]

CUSTOM = "custom/"
"""Marks an accelerator that the operator added, so that any other unknown name is a mistake."""
ELSEWHERE = (
    "Pools run only Linux, on amd64 and arm64; for anything else, use a `workflow` job in GitHub Actions"
)


@dataclass(frozen=True)
class Accelerator:
    name: str
    kind: Kind
    family: str
    topology: str = ""
    chips: int = 0
    vms: int = 1
    devices: int = 1
    """How many devices JAX sees across all the VMs."""
    gke_label: str = ""

    @property
    def chips_per_vm(self) -> int:
        return self.chips // self.vms

    def on_vms_of(self, chips: int) -> "Accelerator":
        """Return this slice on VMs with so many chips each. Only the 2x4 slices come on two sizes of VM."""
        return replace(self, vms=self.chips // chips) if self.topology == "2x4" else self


@dataclass(frozen=True)
class Generation:
    name: str
    spellings: tuple[str, ...]
    gke_label: str
    cores_per_chip: int
    """How many cores one chip counts as. The number in a slice's name counts cores, not chips."""
    devices_per_chip: int
    small_shapes: tuple[Shape, ...]
    cubes: int = 0
    """How many 4x4x4 blocks a full pod has. Larger slices are boxes of these."""


_FLAT = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SOLID = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))
_LONGEST_SIDE = 256

GENERATIONS = (
    Generation("v4", (), "tpu-v4-podslice", 2, 1, _SOLID, 64),
    Generation("v5e", ("v5litepod", "v5lite"), "tpu-v5-lite-podslice", 1, 1, _FLAT),
    Generation("v5p", (), "tpu-v5p-slice", 2, 1, _SOLID, 140),
    Generation("v6e", ("trillium", "v6lite"), "tpu-v6e-slice", 1, 1, _FLAT),
    Generation("tpu7x", ("v7x", "7x", "ironwood"), "tpu7x", 2, 2, ((1, 1, 1), *_SOLID), 144),
)
_BY_SPELLING = {spelling: each for each in GENERATIONS for spelling in (each.name, *each.spellings)}
_PLAIN = {"cpu": Accelerator("cpu", "cpu", "cpu"), "gpu": Accelerator("gpu", "gpu", "gpu", chips=1)}
# For each kind of GPU: GKE's label for its nodes, and the most that one VM has.
_GPUS = {
    "t4": ("nvidia-tesla-t4", 4),
    "l4": ("nvidia-l4", 8),
    "a100": ("nvidia-tesla-a100", 16),
    "a100-80gb": ("nvidia-a100-80gb", 8),
    "h100": ("nvidia-h100-80gb", 8),
    "h100-mega": ("nvidia-h100-mega-80gb", 8),
    "h200": ("nvidia-h200-141gb", 8),
    "b200": ("nvidia-b200", 8),
}
_GPU_BY_SPELLING = {"a10040gb": "a100"} | {
    spelling.replace("-", ""): kind for kind, (label, _) in _GPUS.items() for spelling in (kind, label)
}
_SIZED = re.compile(r"(.*?)(?:[-_ ]+(\d{1,6}(?:x\d{1,6}){0,2}))?", re.ASCII | re.DOTALL)


class UnknownAccelerator(ValueError):
    pass


@cache
def _default_shapes(generation: Generation) -> dict[int, Shape]:
    """Map each number that a slice's name can end in to the shape that is nearest to a cube."""
    sides = range(4, _LONGEST_SIDE + 1, 4)
    boxes = [
        (x, y, z)
        for x in sides
        for y in sides[x // 4 - 1 :]
        for z in sides[y // 4 - 1 : generation.cubes * 16 // (x * y)]
    ]
    shapes = sorted([*generation.small_shapes, *boxes], key=sum, reverse=True)
    return {math.prod(shape) * generation.cores_per_chip: shape for shape in shapes}


def _exists(generation: Generation, shape: Shape) -> bool:
    is_box = len(shape) == 3 and all(0 < side <= _LONGEST_SIDE and side % 4 == 0 for side in shape)
    return shape in generation.small_shapes or (is_box and math.prod(shape) <= generation.cubes * 64)


def _slice(generation: Generation, shape: Shape) -> Accelerator:
    chips = math.prod(shape)
    cores, topology = chips * generation.cores_per_chip, "x".join(map(str, shape))
    return Accelerator(
        name=f"{generation.name}-{cores if _default_shapes(generation).get(cores) == shape else topology}",
        kind="tpu",
        family=generation.name,
        topology=topology,
        chips=chips,
        vms=max(1, chips // 4),
        devices=chips * generation.devices_per_chip,
        gke_label=generation.gke_label,
    )


def _squeezed(spelling: str) -> str:
    return re.sub(r"[-_ ]", "", spelling.lower()).removeprefix("tpu")


def family(spelling: str) -> str | None:
    """Return the usual name of the TPU generation, kind of GPU, `cpu` or `gpu` that is meant, or None."""
    word = _squeezed(spelling)
    if word in _GPU_BY_SPELLING:
        return _GPU_BY_SPELLING[word]
    return _BY_SPELLING[word].name if word in _BY_SPELLING else word if word in _PLAIN else None


def _nearest(generation: Generation, cores: int) -> str:
    sizes = sorted(_default_shapes(generation), key=lambda size: (abs(size - cores), -size))
    return f"{generation.name}-{sizes[0]}"


def _gpus(kind: str, count: str | None) -> Accelerator:
    label, most = _GPUS[kind]
    counts = [str(each) for each in (1, 2, 4, 8, 16) if each <= most]
    if count not in counts:
        raise UnknownAccelerator(f"`{kind}` needs a count of {', '.join(counts)}, as in `{kind}-1`")
    return Accelerator(f"{kind}-{count}", "gpu", kind, chips=int(count), devices=int(count), gke_label=label)


def _hint(word: str, cores: int) -> str:
    """Suggest what an unknown kind of accelerator may stand for, or else list the kinds."""
    if meant := nearest(word, [*_BY_SPELLING, *_PLAIN]):
        return f"did you mean `{meant if meant in _PLAIN else _nearest(_BY_SPELLING[meant], cores)}`?"
    if meant := nearest(word, _GPU_BY_SPELLING):
        return f"did you mean `{_GPU_BY_SPELLING[meant]}-{cores}`?"
    tpus = ", ".join(each.name for each in GENERATIONS)
    sized = f"the GPUs {', '.join(_GPUS)}, and the TPUs {tpus} with a size, as in `v6e-8`"
    return f"known: {', '.join(_PLAIN)}, {sized}"


def lookup(name: str) -> Accelerator:
    """Find the accelerator with this name, in any spelling. The error suggests one that is near."""
    text = name.strip().lower()
    if text in _PLAIN:
        return _PLAIN[text]
    if re.search(r"\b(windows|win|macos|mac|osx|darwin)\b", text):
        raise UnknownAccelerator(f"no pool can run `{name[:60]}`. {ELSEWHERE}")
    match = _SIZED.fullmatch(text)
    assert match is not None
    word, numbers = _squeezed(match[1]), tuple(map(int, (match[2] or "8").split("x")))
    if word in _GPU_BY_SPELLING:
        return _gpus(_GPU_BY_SPELLING[word], match[2])
    generation = _BY_SPELLING.get(word)
    if generation is None:
        hint = f"{_hint(word, math.prod(numbers))} (one that the operator added is written {CUSTOM}NAME)"
        raise UnknownAccelerator(f"unknown accelerator `{name[:60]}`; {hint}")
    if not match[2]:
        raise UnknownAccelerator(f"`{name}` needs a size; did you mean `{_nearest(generation, 8)}`?")
    shape = _default_shapes(generation).get(numbers[0]) if len(numbers) == 1 else numbers
    if shape is None or not _exists(generation, shape):
        cores = numbers[0] if len(numbers) == 1 else math.prod(numbers) * generation.cores_per_chip
        raise UnknownAccelerator(f"there is no slice `{name}`; did you mean `{_nearest(generation, cores)}`?")
    return _slice(generation, shape)


def is_gpu(name: str) -> bool:
    """Tell whether a normalised name is `gpu`, or a kind of GPU with its count."""
    return name == "gpu" or name.rpartition("-")[0] in _GPUS

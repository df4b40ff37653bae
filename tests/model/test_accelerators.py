import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.accelerators import UnknownAccelerator, lookup
from tests.support.programs import tool_file


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["v4-8", "V4-2x2x1", "TPU v4-8"], ("v4-8", "2x2x1", 1, 4, 4, "tpu-v4-podslice")),
        (["v5e-1", "v5litepod-1", "v5lite-1x1"], ("v5e-1", "1x1", 1, 1, 1, "tpu-v5-lite-podslice")),
        (["v5p-128", "tpu-v5p-4x4x4"], ("v5p-128", "4x4x4", 16, 64, 64, "tpu-v5p-slice")),
        (["v5p-4x4x16"], ("v5p-4x4x16", "4x4x16", 64, 256, 256, "tpu-v5p-slice")),
        (["v6e-8", "Trillium-8", "V6E_8", "v6e-2X4"], ("v6e-8", "2x4", 2, 8, 8, "tpu-v6e-slice")),
        (["tpu7x-8", "TPU7x-8", "v7x-8", "7x-8", "ironwood-8"], ("tpu7x-8", "2x2x1", 1, 4, 8, "tpu7x")),
        (["CPU"], ("cpu", "", 1, 0, 1, "")),
        (["gpu"], ("gpu", "", 1, 1, 1, "")),
    ],
)
def test_every_spelling_gives_the_same_slice(spellings, expected):
    for found in map(lookup, spellings):
        assert (
            found.name,
            found.topology,
            found.vms,
            found.chips,
            found.devices,
            found.gke_label,
        ) == expected


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("v6e-7", "v6e-8"), ("v6e-512", "v6e-256"), ("v6e-3x7", "v6e-16"), ("v4-4", "v4-8"),
        ("v4-0x4x4", "v4-8"), ("trillium", "v6e-8"), ("trilium-16", "v6e-16"), ("v5litepod-2", "v5e-1"),
        ("cpus", "cpu"),
    ],
)  # fmt: skip
def test_a_slice_that_does_not_exist_suggests_the_nearest(name, nearest):
    with pytest.raises(UnknownAccelerator, match=f"did you mean `{nearest}`"):
        lookup(name)


@pytest.mark.parametrize("name", ["mi300x-8", "v3-8", "ubuntu-latest", ""])
def test_an_accelerator_that_is_near_none_gets_the_list(name):
    with pytest.raises(UnknownAccelerator, match=r"; known: cpu, gpu, the GPUs t4, .* and the TPUs v4, "):
        lookup(name)


@given(st.text("v456epx7-01289 \n", max_size=12))
def test_a_name_is_refused_or_resolves_to_itself(name):
    try:
        found = lookup(name)
    except UnknownAccelerator as error:
        found = lookup(str(error).split("`")[-2])
    assert lookup(found.name) == found


def test_only_the_eight_chip_slices_come_on_eight_chip_vms():
    assert [lookup(name).on_vms_of(8).vms for name in ("v6e-4", "v6e-8", "v6e-16", "v4-16")] == [1, 1, 4, 2]


def test_the_catalogue_agrees_with_xpk():
    dump = (
        "import json, sys; sys.path.insert(0, sys.argv[1]);"
        "from xpk.core.system_characteristics import UserFacingNameToSystemCharacteristics as table;"
        "print(json.dumps({name: [row.topology, row.vms_per_slice, row.chips_per_vm, row.gke_accelerator]"
        " for name, row in table.items() if row.accelerator_type.name == 'TPU'}))"
    )
    table = json.loads(subprocess.check_output([sys.executable, "-c", dump, tool_file("xpk")]))
    rows = {name: row for name, row in table.items() if not name.startswith("tpu7-")}
    assert len(rows) > 1900
    for name, (topology, *machines) in rows.items():
        ours = lookup(name)
        assert [ours.vms, ours.chips_per_vm, ours.gke_label] == machines, name
        # Where xpk names no default for a large size it takes its first shape, and we the nearest to a cube.
        if ours.topology != topology:
            assert name.split("-")[1].isdigit() and ours.chips > 256 and topology.startswith("4x"), name

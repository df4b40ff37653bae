"""The demo's small JAX library, its rules, and the changes that the story makes to it."""

FOLDER = "third_party/tinyops"
AGREEMENT = """\
Sample contributor agreement

You keep the copyright in what you contribute, and you let this project use it under the project's licence.
This text exists for the demo, and binds nobody.
"""

RULES = """\
version: 1
extends: tensorflow

labels:
  "comp:core":
    when: {paths: ["tinyops/**"]}

cla:
  agreement: acme

trust:
  settle: 1s                     # two minutes by default; the demo has no time for that

jobs:
  tpu-tests:
    accelerator: v6e-8
    run: python -m pytest -q --tb=line tests --junitxml="$KOKORO_ARTIFACTS_DIR/sponge_log.xml"
    env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}
    when: {paths: [tinyops/__init__.py, "tests/**"]}
    timeout: 5m

land:
  via: mirror
"""

_ROWS = '''\
"""Operations on rows that are spread over all devices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def spread(rows):
    mesh = Mesh(np.array(jax.devices()), ("rows",))
    return jax.device_put(rows, NamedSharding(mesh, PartitionSpec("rows")))


def project(rows, weights):
    return jnp.dot(spread(rows), weights)
'''

# Only in the internal repository: the export strips the block.
_INTERNAL_BLOCK = """
# BEGIN-INTERNAL
QUOTA_SERVICE = "quota.corp.example"
# END-INTERNAL
"""

_SMOOTHING = """\
def smooth(rows, weights):
    return {product}
"""

_TILES = """\
def {name}(size):
    return -(-size // 128) * 128
"""
_TEST_TILES = """\
import tiles


def test_a_size_fills_whole_tiles():
    assert tiles.{name}(129) == 256
"""

INTERNAL_FILES = {
    "tinyops/smoothing.py": _SMOOTHING.format(product="(rows @ rows.T) @ weights"),
    "bench.py": """\
import jax
import jax.numpy as jnp

from tinyops import smoothing


def smooth():
    rows, weights = jnp.ones((512, 256)), jnp.ones(512)
    compiled = jax.jit(smoothing.smooth)
    return lambda: compiled(rows, weights)
""",
    "README.md": "# tinyops\n\nA few sharded operations for JAX.\n",
    "tinyops/__init__.py": _ROWS.replace("PartitionSpec\n", "PartitionSpec" + _INTERNAL_BLOCK, 1),
    "tests/test_project.py": """\
import jax
import jax.numpy as jnp

import tinyops


def test_rows_are_spread_over_the_whole_slice():
    result = tinyops.project(jnp.ones((8, 4)), jnp.ones(4))
    assert len(result.sharding.device_set) == jax.device_count() == 8
    assert result.tolist() == [4.0] * 8
""",
    "sizing/tiles.py": _TILES.format(name="padded"),
    "sizing/test_tiles.py": _TEST_TILES.format(name="padded"),
    "corp/BUILD": "# Built inside corp.example. Never exported.\n",
}

_BFLOAT16 = '''

def project_bfloat16(rows, weights):
    """Like `project`, in the format that a TPU multiplies fastest."""
    rows, weights = rows.astype(jnp.bfloat16), weights.astype(jnp.bfloat16)
    return jnp.dot(spread(rows), weights{accumulate})
'''

# bfloat16 has eight bits of precision, so a sum of 257 ones comes out as 256.
FIRST_TRY = {
    "tinyops/__init__.py": _ROWS + _BFLOAT16.format(accumulate=""),
    "tests/test_bfloat16.py": """\
import jax.numpy as jnp

import tinyops


def test_long_sums_stay_exact():
    total = float(tinyops.project_bfloat16(jnp.ones((8, 257)), jnp.ones(257))[0])
    assert total == 257
""",
}
FIX = {"tinyops/__init__.py": _ROWS + _BFLOAT16.format(accumulate=", preferred_element_type=jnp.float32")}

RULES_WITH_BENCHMARK = RULES.replace(
    "jobs:\n",
    """jobs:
  speed:
    benchmarks: {functions: ["bench.py:smooth"], rounds: 30, max_slowdown: 5%}
    when: {paths: [tinyops/smoothing.py]}
  sizing:
    run: python -m pytest -q --tb=line sizing --junitxml="$KOKORO_ARTIFACTS_DIR/sponge_log.xml"
    env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}
    when: {paths: ["sizing/**"]}
""",
)
INSIDERS_CHANGE = {"tinyops/smoothing.py": _SMOOTHING.format(product="rows @ (rows.T @ weights)")}

# Each passes alone, and git merges them without a conflict. But the second calls what the first renames.
RENAMING = {
    "sizing/tiles.py": _TILES.format(name="round_up"),
    "sizing/test_tiles.py": _TEST_TILES.format(name="round_up"),
}
NEW_CALLER = {
    "sizing/memory.py": """\
import tiles


def bytes_of(rows, columns):
    return 4 * rows * tiles.padded(columns)
""",
    "sizing/test_memory.py": """\
import memory


def test_padding_takes_memory():
    assert memory.bytes_of(8, 1) == 4096
""",
}

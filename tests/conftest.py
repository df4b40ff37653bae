import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import databases, network, quick

# Collection makes many objects and little garbage.
gc.disable()
pytest_plugins = ["tests.support.fixtures"]

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
for name in [name for name in os.environ if name.startswith("PULLWRIGHT_") and "_TEST_" not in name]:
    del os.environ[name]
network.allow_loopback_only()
databases.start_from_a_copy()
if quick.CHOSEN:
    quick.keep_files_in_memory()
    quick.share_compiled_statements()

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile("seeded")


def pytest_collection_finish():
    """As the server does after start-up: all that is imported stays, so it is not searched for garbage."""
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs every program that a test can need, so a skip there hides a failure."""
    report = yield
    if report.skipped and os.environ.get("PULLWRIGHT_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped where nothing may be: {report.longrepr}"
    return report

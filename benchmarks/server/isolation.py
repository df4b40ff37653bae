"""Keeps a benchmark off the network, and away from the settings of a real server."""

import os

import structlog

from tests.support import network


def isolate():
    for name in [name for name in os.environ if name.startswith("PULLWRIGHT_") and "_TEST_" not in name]:
        del os.environ[name]
    network.allow_loopback_only()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))

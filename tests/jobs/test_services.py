"""Which pools take a job with services or on arm64, and what a service that never answers does."""

import io

import pytest

from bot.config.rules.jobs import JobRule
from bot.harness.services import wait_for_all
from bot.harness.workspace import Workspace
from bot.jobs.inputs.fingerprint import is_repeatable
from bot.jobs.inputs.placement import assign
from bot.jobs.request import Unrunnable
from tests.jobs.project import server
from tests.support.network import free_port

PINNED = "ci@sha256:" + "0" * 64
CLUSTER = {"runner": "kubernetes", "image": PINNED}
IMAGES = {
    "pinned": {"image": PINNED},
    "moving": {"image": "db:1"},
    "theirs": {"image": "x", "repos": ["b/*"]},
}


def assigned(pool, **keys):
    return assign(server(pool, images=IMAGES), "acme/widgets", JobRule(run="true", **keys), trusted=True)


def service(image="pinned", **keys):
    return {"services": {"db": {"image": image, **keys}}}


@pytest.mark.parametrize(
    ("pool", "keys", "message"),
    [
        ({}, service(), "runs no containers, so it has no `services`"),
        (CLUSTER, service("theirs"), "no image called theirs"),
        (CLUSTER | {"memory": "8Gi"}, service(memory="8Gi"), "at most 8Gi of memory, its services included"),
        (CLUSTER | {"cpu": 4}, service(cpu=2) | {"cpu": 3}, "at most 4 cores, its services included"),
        (CLUSTER, {"arch": "aarch64"}, "no pool for cpu on arm64"),
        (CLUSTER | {"arch": "arm64"}, {}, r"no pool for cpu\."),
        (CLUSTER | {"accelerators": ["gpu", "a100"]}, {"accelerator": "h100-8"}, "no pool for h100-8"),
    ],
)
def test_a_job_is_told_what_its_pool_lacks(pool, keys, message):
    with pytest.raises(Unrunnable, match=message):
        assigned(pool, **keys)


@pytest.mark.parametrize(
    ("keys", "repeatable"),
    [(service(), True), (service("moving"), False), ({"checkout": {"tags": True}}, False)],
)
def test_a_pass_is_not_reused_if_a_services_image_or_a_git_tag_can_move(keys, repeatable):
    assert is_repeatable(assigned(CLUSTER, **keys)) is repeatable


def test_a_service_that_opens_no_port_is_named(tmp_path):
    workspace, port = Workspace(tmp_path, log := io.BytesIO()), free_port()
    workspace.plan = {"timeout": 0, "services": {"db": [port]}}
    assert not wait_for_all(workspace)
    assert f"The service db did not open port {port}" in log.getvalue().decode()

"""Which pool takes a job, and what a repository may name."""

import pytest

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.dispatch import Runners, Unrunnable
from bot.model.runs import Placement
from tests.jobs.project import Running
from tests.support.network import CLOSED_URL

ACME, OTHER = {"repos": ["Acme/*"]}, {"repos": ["other/*"]}
CLUSTER = {"runner": "kubernetes", "image": "ci:1", **ACME}
CONFIG = {
    "version": 1,
    "pools": {
        "theirs": {"runner": "local", "accelerators": ["cpu", "v4"], **OTHER},
        "here": {"runner": "local", "accelerators": ["cpu", "gpu", "Ironwood-8"], "sandbox": False, **ACME},
        "small": {"accelerators": ["trillium"], "chips": 8, "cpu": 16, **CLUSTER},
        "large": {"accelerators": ["v6e", "custom/tpu8t-16"], "chips": 32, "cpu": 32, "slots": 3, **CLUSTER},
    },
    "accelerators": {"TPU8t-16": {"gke_label": "tpu8t", "topology": "2x2x2", "chips_per_vm": 4, **ACME}},
    "images": {"jax": {"image": "jax:1", **ACME}, "private": {"image": "internal:1", **OTHER}},
    "networks": {"pypi": ACME},
    "secrets": {"unlisted": {"from_env": "TOKEN"}},
    "endpoints": {"ci": {"url": CLOSED_URL, "slots": 5, **ACME}},
}


@pytest.fixture
def runners(tmp_path):
    return Runners(ServerConfig.model_validate(CONFIG), tmp_path / "data", None)


@pytest.mark.parametrize(
    ("keys", "placement"),
    [
        ({}, Placement("here", "cpu", 0, False)),
        ({"accelerator": "gpu"}, Placement("here", "cpu", 1, False)),
        ({"accelerator": "v7x-8"}, Placement("here", "cpu", 8, False)),
        ({"accelerator": "v6e-8", "image": "jax", "network": "pypi"}, Placement("small", "tpu")),
        ({"accelerator": "v6e-16"}, Placement("large", "tpu")),
        ({"accelerator": "v6e-8", "cpu": 20}, Placement("large", "tpu")),
        ({"accelerator": "custom/tpu8t-16"}, Placement("large", "tpu")),
        ({"run": "", "endpoint": "ci"}, Placement("endpoint:ci")),
    ],
)
def test_a_job_goes_to_the_first_pool_that_can_take_it(runners, keys, placement):
    assert runners.placement("acme/widgets", JobRule.model_validate({"run": "true"} | keys)) == placement


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"accelerator": "v4-8"}, "no pool for v4-8"),
        ({"accelerator": "tpu7x-16"}, "no pool for tpu7x-16"),
        ({"accelerator": "v6e-64"}, "too few chips"),
        ({"accelerator": "custom/other"}, "no accelerator called custom/other"),
        ({"image": "private"}, "no image called private"),
        ({"image": "undefined"}, "no image called undefined"),
        ({"secrets": "unlisted"}, "no secret called unlisted"),
        ({"caches": "pip"}, "no cache called pip"),
        ({"identity": "deploy"}, "no identity called deploy"),
        ({"image": "jax"}, "runs no containers"),
        ({"network": "pypi"}, "cannot offer the network profile pypi"),
        ({"memory": "9Gi"}, "at most 8Gi of memory"),
        ({"timeout": "2d"}, "timeout of at most 1440 minutes"),
        ({"run": "", "endpoint": "other"}, "no endpoint called other"),
        ({"run": "", "workflow": "tpu.yml"}, "cannot dispatch workflows"),
    ],
)
def test_a_job_gets_only_what_the_operator_allows_its_repository(runners, keys, reason):
    with pytest.raises(Unrunnable, match=reason):
        runners.placement("acme/widgets", JobRule.model_validate({"run": "true"} | keys))


def test_slots_follow_the_pool(runners):
    pools = ("here", "small", "large", "endpoint:ci", "github:actions", "since-removed")
    assert [runners.slots(pool) for pool in pools] == [2, 16, 3, 5, 16, 1]


@pytest.mark.parametrize(
    ("rule", "changes", "reason"),
    [
        ({"run": "true", "accelerator": "v4-8"}, {}, "no pool"),
        ("true", {"definition": '{"from": "the future"}'}, "cannot read the job's definition"),
        ("true", {"commit": "--upload-pack=x"}, "full commit ids"),
        ({"run": "true", "accelerator": "v6e-8"}, {}, "`bot_url`"),
    ],
)
async def test_a_run_that_cannot_start_is_a_failure_not_an_exception(runners, project, rule, changes, reason):
    result = await Running(runners, project.work(rule, **changes))
    assert result.conclusion == "failure" and reason in result.reason

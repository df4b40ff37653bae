"""A cluster that cannot be used gives a verdict that names none of the operator's addresses."""

import pytest

from bot.jobs.dispatch import Runners
from bot.jobs.request import Timeouts
from tests.jobs.project import Running, server
from tests.support.network import CLOSED_URL

SILENT = """
current-context: c
clusters: [{name: c, cluster: {server: "URL"}}]
users: [{name: c, user: {token: t}}]
contexts: [{name: c, context: {cluster: c, user: c}}]
"""


@pytest.mark.parametrize(
    ("kubeconfig", "reason"),
    [
        (SILENT, "The bot could not reach the cluster."),
        ("[]", "The bot has no usable credentials for the cluster."),
    ],
    ids=["no answer", "bad kubeconfig"],
)
async def test_an_unusable_cluster_is_an_infrastructure_failure(project, tmp_path, kubeconfig, reason):
    (tmp_path / "kubeconfig").write_text(kubeconfig.replace("URL", CLOSED_URL))
    config = server({"runner": "kubernetes", "image": "ci:1", "kubeconfig": tmp_path / "kubeconfig"})
    runners = Runners(config, tmp_path, CLOSED_URL, timeouts=Timeouts(poll=0.05, startup=0.2))
    result = await Running(runners, project.work("true"))
    assert (result.reason, result.infrastructure) == (reason, True)
    await runners.reap([])

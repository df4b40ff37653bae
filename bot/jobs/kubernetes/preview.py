"""The objects that a job would be sent to a cluster as, made with no cluster and no run."""

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.folders import digest
from bot.jobs.inputs.placement import assign
from bot.jobs.kubernetes.manifests import Manifest, Submission, manifests
from bot.jobs.request import Unrunnable
from bot.model.accelerators import CUSTOM


def plain_server(rule: JobRule) -> ServerConfig:
    """A server file that takes this job, and defines each name in it as itself."""
    if rule.accelerator.startswith(CUSTOM):
        raise Unrunnable(f"Only the server file says what {rule.accelerator} is; name it with --server.")
    anyone = {"repos": ["*"]}
    pool = {"runner": "kubernetes", "accelerators": [rule.accelerator], "image": "python:3.12", **anyone}
    images = filter(None, [rule.image, *(service.image for service in rule.services.values())])
    return ServerConfig.model_validate(
        {
            "version": 1,
            "pools": {
                "plain": pool
                | {
                    "arch": rule.arch,
                    "max_timeout": rule.timeout,
                    "placement_policy": "your-placement-policy",
                }
            },
            "images": {name: {"image": name, **anyone} for name in images},
            "networks": {rule.network: anyone} if rule.network else {},
            "identities": {rule.identity: {"service_account": rule.identity, **anyone}}
            if rule.identity
            else {},
            "caches": {name: {"env": "CACHE", **anyone} for name in rule.caches},
            "secrets": {name: {"from_env": "SECRET", **anyone} for name in rule.secrets},
        }
    )


def preview(
    config: ServerConfig, repo: str | None, check: str, rule: JobRule, trusted: bool
) -> list[Manifest]:
    """Build the job's Kubernetes objects. `repo` defaults to the first that a Kubernetes pool lists."""
    if rule.is_external:
        raise Unrunnable(f"{check} runs in an outside system, so it has no Kubernetes objects.")
    pools = {name: pool for name, pool in config.pools.items() if pool.runner == "kubernetes"}
    if not pools:
        raise Unrunnable("The server file has no Kubernetes pool.")
    repo = repo or next((name for pool in pools.values() for name in pool.repos), "")
    assignment = assign(config.model_copy(update={"pools": pools}), repo, rule, trusted)
    url = assignment.pool.bot_url or "https://pullwright.invalid"
    name = f"pullwright-{digest(check)[:12]}-preview"
    return manifests(assignment, Submission(name, "preview", check, "preview", url, "made-for-each-run"))

"""What the local GitHub answers about one pull request, kept so that it can be replayed for thousands."""

from dataclasses import dataclass

from benchmarks.server.scene import staged
from tests.support.call_counts import is_snapshot
from tests.support.stage import lines

RULES = """\
extends: tensorflow
cla: {agreement: acme}
review: {code_owners: true}
jobs:
  tpu-tests: {accelerator: v6e-8, run: "true", when: {paths: ["core/**"]}}
land: {via: merge}
"""


@dataclass(frozen=True)
class Recording:
    app: dict
    private_key: str
    installation: dict
    listed_repo: dict
    permission: dict
    labels: list
    webhook: dict
    repository: dict
    """The answer to the snapshot's query, before the bot wrote anything."""
    comment: dict
    rollup: dict
    """The head's checks, after it did."""


async def record():
    async with staged() as stage:
        await stage.set_up(RULES)
        number = await stage.open({f"core/part{index}.py": lines(4) for index in range(10)})
        await stage.look_again("pull", number)
        calls = [call for call in stage.calls() if call.status == 200]

        def reply(ending):
            return next(call.reply for call in calls if call.path.endswith(ending))

        first, *_, last = (call.reply["data"]["repository"] for call in calls if is_snapshot(call))
        timeline = last["pullRequest"]["timelineItems"]["nodes"]
        return Recording(
            app=reply("/app"),
            private_key=stage.app.private_key,
            installation=reply("/app/installations")[0],
            listed_repo=reply("/installation/repositories")["repositories"][0],
            permission=reply("/permission"),
            labels=await stage.admin.pages("/repos/acme/library/labels"),
            webhook=next(one.payload for one in stage.github.deliveries if one.action == "opened"),
            repository=first,
            comment=next(node for node in timeline if node["__typename"] == "IssueComment"),
            rollup=last["pullRequest"]["tip"]["nodes"][0]["commit"]["statusCheckRollup"],
        )

"""A run's fingerprint, which tells whether two runs test the same thing."""

import hashlib
import re
from collections.abc import Sequence

import msgspec

from bot.jobs.inputs.job import shown_trigger
from bot.jobs.inputs.placement import Assignment
from bot.model.runs import RunRequest
from bot.model.scheduling import RunFingerprint

_PINNED = re.compile(r"@sha256:[0-9a-f]{64}\Z")
# The variables that tell a script why it runs. One that reads them may test more after landing than before.
ASKS_WHY = (
    "PULLWRIGHT_TRIGGER", "PULLWRIGHT_BRANCH", "PULLWRIGHT_TAG", "KOKORO_JOB_TYPE", "KOKORO_ROOT_JOB_TYPE",
    "KOKORO_GITHUB_PULL_REQUEST_",
)  # fmt: skip


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def is_repeatable(assignment: Assignment) -> bool:
    """Whether the same inputs must give the same result, so that a pass may be reused.

    An image's tag can move, and a job that reaches outside may depend on what it finds there, or change it.
    A new git tag changes the version that a build gives itself.
    """
    rule, images = assignment.rule, [assignment.image or "", *assignment.service_images.values()]
    reaches_outside = rule.network or rule.secrets or rule.identity or rule.checkout.tags
    return (not reaches_outside if rule.reuse is None else rule.reuse) and all(map(_PINNED.search, images))


def fingerprint_of(
    request: RunRequest,
    assignment: Assignment,
    tree: str,
    inputs: Sequence[str] | None,
    tree_asks_why: bool = False,
) -> RunFingerprint:
    """Work out what a run tests.

    `inputs` has a digest of each need's artifacts, or is None if they are not known. `tree_asks_why` says
    whether a file in the tree names one of `ASKS_WHY`.
    """
    setting = _digest(
        request.job,
        request.definition,
        assignment.pool_name,
        assignment.accelerator,
        assignment.image,
        assignment.network and assignment.network.env,
        assignment.identity and assignment.identity.service_account,
        assignment.withheld,
        *assignment.service_images.values(),
    )
    if inputs is None or request.failed_needs or not is_repeatable(assignment):
        return RunFingerprint(tree, setting)
    compared_with = (
        (request.trigger, request.baseline or request.base_commit) if assignment.rule.benchmarks else None
    )
    # Submodules are not searched, so any of them may ask.
    may_ask = tree_asks_why or assignment.rule.checkout.submodules
    asks_why = may_ask or any(name in request.definition for name in ASKS_WHY)
    cause = [shown_trigger(request), request.place] if asks_why else []
    return RunFingerprint(tree, setting, _digest(tree, setting, inputs, compared_with, *cause))

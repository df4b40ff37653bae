"""Telling whether two runs test the same thing, and passing on a reused run's files. File calls block."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence

import msgspec

from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import RunFolder
from bot.jobs.inputs.placement import Assignment
from bot.model.runs import RunRequest
from bot.model.scheduling import RunFingerprint

_PINNED = re.compile(r"@sha256:[0-9a-f]{64}\Z")


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def is_repeatable(assignment: Assignment) -> bool:
    """A tag can move, and a job that reaches outside may depend on what it finds there, or change it."""
    rule = assignment.rule
    wanted = not (rule.network or rule.secrets or rule.identity) if rule.reuse is None else rule.reuse
    return wanted and bool(_PINNED.search(assignment.image or ""))


def fingerprint_of(
    request: RunRequest, assignment: Assignment, tree: str, inputs: Sequence[str] | None
) -> RunFingerprint:
    """`inputs` has a digest of each need's artifacts, or is None if they are not known."""
    setting = _digest(
        request.job,
        request.definition,
        assignment.pool_name,
        assignment.accelerator,
        assignment.image,
        assignment.network and assignment.network.env,
        assignment.identity and assignment.identity.service_account,
        assignment.withheld,
    )
    if inputs is None or not is_repeatable(assignment):
        return RunFingerprint(tree, setting)
    compared_with = (request.trigger, request.base_commit) if assignment.rule.benchmarks else None
    return RunFingerprint(tree, setting, _digest(tree, setting, inputs, compared_with))


async def digest_of(artifacts: Mapping[str, Blob]) -> str:
    return _digest([(name, 0o100 * blob.executable, await blob.digest()) for name, blob in artifacts.items()])


def inherit_files(source: RunFolder, heir: RunFolder, note: str) -> bool:
    """Give a run the artifacts of the pass that it reuses. False if they are no longer kept."""
    if not source.path.exists():
        return False
    heir.create(afresh=True)
    for name, path in source.artifact_files().items():
        (target := heir.artifacts / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(path, target)
        except OSError:
            shutil.copy(path, target)
    heir.note(note)
    heir.tidy()
    return True

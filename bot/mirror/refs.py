"""Names the mirror's own refs and branches, and all that an operation has to fetch."""

import hashlib
import re
from collections.abc import Iterable

from bot.config.mirror.schema import EXPORT_BRANCHES, MirrorConfig
from bot.git.objects import encode

TAGS = "refs/tags/"
DRAFT_REFS = "refs/heads/test_*"
KEPT_REFS = "refs/pullwright/imports/"


def _tag_refs(names: Iterable[str]) -> list[str]:
    """Return what to fetch for some names and patterns. A plain name gets a *, since it may not exist yet."""
    return [TAGS + (name if "*" in name else f"{name}*") for name in names]


class MirrorRefs:
    """The refs that go with one public branch."""

    def __init__(self, config: MirrorConfig, branch: str) -> None:
        self._config, self._branch = config, branch
        self.exported, self.tagged, self.proposed = map(self._own, ("exported", "tagged", "proposed"))

    def _own(self, kind: str) -> str:
        """Return the pattern of one kind of this mirror's internal refs, with * for the public name.

        URLs that differ only in their scheme give the same pattern.
        """
        address = re.sub(r"^(\w+://)?([^/]*@)?|(\.git)?/*$", "", self._config.public.url).replace(":", "/")
        return f"refs/pullwright/{kind}/{hashlib.sha256(encode(address.lower())).hexdigest()[:16]}/*"

    def review_branch(self, name: str) -> str:
        place = "-".join(filter(None, [*self._config.internal.path.split("/"), *self._branch.split("/")]))
        safe = "".join(char if char.isalnum() or char in "_-" else "_" for char in place)
        return f"{self._config.review.branch_prefix}{safe}/{name}"

    def to_fetch(self, drafts: bool) -> tuple[list[str], list[str]]:
        """Return the internal and the public refs that an operation reads, beside the mirrored branch."""
        config, branches = self._config, self.review_branch("*")
        inner = [f"refs/heads/{branches}", KEPT_REFS + branches, self.exported]
        if config.export_pending:
            inner += [config.export_pending, *(f"refs/heads/{name}" for name in config.branch_pairs.values())]
        outer = [DRAFT_REFS] if drafts or config.export_pending else []
        if config.tags:
            inner += [*_tag_refs(config.tags.values()), self.tagged]
            outer += _tag_refs(config.tags)
        if config.export_to == "pull_request":
            # As a pattern, since the branch is often absent, and a fetch of an absent ref fails.
            outer.append(f"refs/heads/{EXPORT_BRANCHES}*")
        if config.export_to == "pull_request" or config.source_of_truth == "public":
            inner.append(self.proposed)
        return inner, outer

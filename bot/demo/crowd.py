"""Two more repositories with a backlog, so that the dashboard has a queue to show.

People act through the API, and the real server decides the rest. Only the backlog's dates are staged.
"""

import asyncio
import time
from dataclasses import dataclass, field

from bot.demo.github import LocalGitHub, Person, Repo

POOL = {"runner": "local", "accelerators": ["v5e"], "repos": ["acme/*"], "slots": 2, "chips": 8}
_RULES = """\
version: 1
extends: tensorflow

trust:
  settle: 0

jobs:
  unit:
    accelerator: v5e-4
    probe: false
    run: "! grep -rn FIXME core"
    when: {paths: ["core/**"]}
  soak:
    accelerator: v5e-8
    probe: false
    run: for step in $(seq 900); do echo "step $step of 900"; sleep 2; done
    when: {paths: ["lite/**"]}
    timeout: 1h
"""
_FILES = {".github/pullwright.yaml": _RULES, "core/attention.py": "BLOCK = 128\n"}


@dataclass(frozen=True)
class _Change:
    hours_ago: float
    author: str
    title: str
    path: str
    reviewers: tuple[str, ...] = ("reviewer",)
    then: str = ""
    """What the maintainer does once the bot is there."""
    text: str = "READY = True\n"
    repo: str = "acme/kernels"


_CHANGES = (
    _Change(290, "contributor", "Explore a ragged layout for experts", "docs/ragged.md", (), "draft"),
    _Change(150, "outsider", "Fuse softmax into attention", "core/flash.py", ("maintainer", "reviewer")),
    _Change(98, "contributor", "Drop support for the legacy mesh API", "docs/mesh.md", then="hold"),
    _Change(75, "contributor", "Pad odd head sizes to the lane width", "core/pad.py", ("maintainer",)),
    _Change(52, "outsider", "Quantise the KV cache", "core/cache.py", then="approve", text="# FIXME\n"),
    _Change(30, "reviewer", "Check shapes before load", "docs/plan.md", ("operator",), repo="acme/serving"),
    _Change(26, "contributor", "Rename block_q and block_k", "docs/blocks.md", then="object"),
    _Change(20, "outsider", "Tune block sizes for v5e", "core/tuning.py", then="override"),
    _Change(9, "contributor", "Stream weights from host memory", "lite/stream.py", then="approve"),
    _Change(5, "outsider", "Overlap the all-gather with the matmul", "lite/overlap.py", then="approve"),
    _Change(3, "reviewer", "Mend a broken link in the guide", "docs/guide.md", ("maintainer",), "merge"),
)  # fmt: skip


@dataclass
class Calendar:
    """The local GitHub's clock, which is turned back while the backlog is made."""

    behind: float = 0

    def __call__(self) -> float:
        return time.time() - self.behind


@dataclass
class Crowd:
    people: dict[str, Person]
    opened: list[tuple[_Change, Repo, int]] = field(default_factory=list)

    async def gather(self, github: LocalGitHub, calendar: Calendar) -> None:
        """Create the repositories and their backlog. Call this before the server starts."""
        people = self.people | {login: github.add_user(login) for login in ("contributor", "reviewer")}
        calendar.behind = 400 * 3600
        repos = {
            name: await github.add_repo(name, _FILES, private)
            for name, private in (("acme/kernels", False), ("acme/serving", True))
        }
        for repo in repos.values():
            for login, role in (("operator", "admin"), ("maintainer", "write"), ("reviewer", "write")):
                github.set_role(repo, people[login], role)
        forks = {
            login: await people[login].fork(repos["acme/kernels"]) for login in ("outsider", "contributor")
        }
        for index, change in enumerate(_CHANGES):
            calendar.behind = change.hours_ago * 3600
            author, repo, branch = people[change.author], repos[change.repo], f"change-{index}"
            source = forks.get(change.author, repo)
            await author.push(source, branch, {change.path: change.text}, change.title)
            number = await author.open_pull(repo, source, branch, change.title, draft=change.then == "draft")
            if change.reviewers:
                asker = author if source is repo else people["operator"]
                await asker.request_review(repo, number, *change.reviewers)
            self.opened.append((change, repo, number))
        calendar.behind = 0

    async def has_been_seen(self) -> bool:
        """Whether the bot has labelled the whole backlog."""
        return all([await self.people["operator"].labels(repo, number) for _, repo, number in self.opened])

    async def act(self) -> None:
        # An act does not count in the second in which the bot first saw the commit.
        await asyncio.sleep(1 - time.time() % 1)
        maintainer, operator = self.people["maintainer"], self.people["operator"]
        for change, repo, number in self.opened:
            if change.then in ("approve", "merge"):
                await maintainer.review(repo, number)
            if change.then == "merge":
                await maintainer.merge(repo, number)
            elif change.then == "object":
                await maintainer.review(repo, number, "REQUEST_CHANGES")
            elif change.then == "hold":
                await maintainer.comment(repo, number, "/hold until the next release is cut")
            elif change.then == "override":
                await operator.comment(repo, number, "/override unit it changes only constants")

"""What people do in the chaos test. Each grant names its commit, so that no verdict depends on timing."""

import asyncio
import random
import shutil
from dataclasses import dataclass, field

import yaml

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.git import GitError, Repository
from tests.support.stage import BOT, FILES, FOLDER, RULE_FILE, lines
from tests.support.waiting import until

# Each plot's steps, and whether it ends with the pull request landed.
PLOTS = {
    "plain": (["test", "approve"], True),
    "approval of an older commit": (["approve", "push", "test"], False),
    "revised": (["test", "push", "approve", "test"], True),
    "pushed after its grant": (["test", "push", "grant oneself"], False),
    "failing": (["test", "approve"], False),
    "unsigned": (["test", "approve"], False),
    "held": (["hold", "approve", "test"], False),
    "closed": (["close"], False),
}
_FIRST = ["plain", "plain", "revised", "revised", *list(PLOTS)[3:], "approval of an older commit"]
_SIGNERS = 3


@dataclass
class Change:
    """One pull request: what is to happen to it, and then what was granted."""

    index: int
    plot: str
    size: int
    number: int = 0
    heads: list[str] = field(default_factory=list)
    may_test: set[str] = field(default_factory=set)
    may_land: set[str] = field(default_factory=set)

    @property
    def head(self):
        return self.heads[-1]

    @property
    def mirrored(self):
        return self.index % 2 == 0

    @property
    def path(self):
        return f"{'docs' if self.size % 2 else 'core'}/change_{self.index}.txt"

    def version(self, head):
        """How a job's journal names the change at one of its heads: its file, and that file's length."""
        return f"{self.path}:{self.size + (self.plot == 'failing') + 40 * self.heads.index(head)}"

    @property
    def lands(self):
        return PLOTS[self.plot][1]


def draw(count, seed):
    """The first ten hold every plot."""
    chance = random.Random(seed)
    plots = [*_FIRST, *(chance.choice(["plain", "plain", "revised", *PLOTS]) for _ in range(count))]
    return [Change(index, plot, chance.randint(1, 150)) for index, plot in enumerate(plots[:count])]


def _rules(via, journal):
    # The journal is the test's own count of what really ran. The lock shows a second start beside the first.
    script = f"""
        what="$KOKORO_BUILD_ID $KOKORO_JOB_NAME $KOKORO_GIT_COMMIT"
        exec 9> "{journal}/$KOKORO_BUILD_ID.lock"
        flock -n 9 && how=alone || how=overlapping
        changes=$(grep -rc --include='change_*' '' core docs 2>/dev/null | sort | paste -sd, || true)
        echo "$what $how $(date +%s.%N) ${{changes:--}}" >> "{journal}/starts"
        sleep 0.3
        while test -e "{journal}/linger"; do sleep 0.2; done
        ! grep -rq --include='change_*' broken .
    """
    rules = {
        "labels": {f"area:{area}": {"when": {"paths": [f"{area}/**"]}} for area in ("core", "docs")},
        "cla": {"agreement": "acme"},
        "trust": {"test_on_approval": False},
        "review": {"approvals": 1},
        "jobs": {"unit": {"run": script}, "outside": {"endpoint": "ci"}},
        "land": {"via": via, "label": "ready", "check": "all-gates"},
    }
    text = yaml.safe_dump(rules)
    # Under broken rules nothing would happen, in calm and storm alike.
    build_rules(RuleFiles(RULE_FILE, f"version: 1\n{text}".encode()))
    return text


class Story:
    """Two installations: `acme/library` lands through a mirror, and `other/tool` by GitHub's merge."""

    def __init__(self, stage, changes):
        self.stage, self.changes = stage, changes
        # The rule file names it, and both runs must end in the same trees.
        self.journal = stage.folder.parent / "journal"
        self._forks, self._signed = {}, set()
        self._pushing = asyncio.Lock()

    async def set_up(self, server):
        stage, github = self.stage, self.stage.github
        shutil.rmtree(self.journal, ignore_errors=True)
        self.journal.mkdir()
        server = server | {"accounts": [github.add_org("other").id]}
        await stage.set_up(
            _rules("mirror", self.journal), server=server, mirror={"poll_every": "10s"}, start=False
        )
        files = FILES | {RULE_FILE: "version: 1\n" + _rules("merge", self.journal)}
        self.tool = await github.add_repo("other/tool", files)
        github.set_role(self.tool, stage.maintainer, "write")
        github.install(stage.app, "other")
        self._signers = [github.add_user(f"signer-{number}") for number in range(_SIGNERS)]
        for person in (*self._signers, stage.outsider):
            for repo in (stage.repo, self.tool):
                self._forks[person, repo.id] = await person.fork(repo)

    def repo_of(self, change):
        return self.stage.repo if change.mirrored else self.tool

    async def bot_comments(self, change):
        comments = await self.stage.admin.comments(self.repo_of(change), change.number)
        return [one["body"] for one in comments if one["user"]["login"] == BOT]

    async def _shown_in_full(self, change):
        admin, repo = self.stage.admin, self.repo_of(change)
        await asyncio.sleep(0.25)
        labels, checks = await admin.labels(repo, change.number), await admin.checks(repo, change.head)
        return (
            labels
            and {"unit", "outside", "cla/pullwright", "all-gates"} <= checks.keys()
            and await self.bot_comments(change)
        )

    async def play(self, change):
        repo, maintainer = self.repo_of(change), self.stage.maintainer
        # A closed pull request keeps the CLA check that it had, so its author must not sign meanwhile.
        unsigned = change.plot in ("unsigned", "closed")
        author = self.stage.outsider if unsigned else self._signers[change.index % _SIGNERS]
        fork, branch = self._forks[author, repo.id], f"change-{change.index}"
        text = lines(change.size) + ("broken\n" if change.plot == "failing" else "")
        async with self._pushing:
            change.heads.append(await author.push(fork, branch, {change.path: text}, start="upstream/main"))
            change.number = await author.open_pull(repo, fork, branch, f"Change {change.index}")
        if signs := not unsigned and author not in self._signed:
            self._signed.add(author)
        for step in PLOTS[change.plot][0]:
            match step:
                case "test":
                    change.may_test.add(change.head)
                    await maintainer.comment(repo, change.number, f"/test {change.head}")
                case "approve":
                    change.may_land.add(change.head)
                    await maintainer.comment(repo, change.number, f"/lgtm {change.head}")
                case "grant oneself":
                    await author.comment(repo, change.number, f"/test {change.head}\n/lgtm {change.head}")
                case "hold":
                    await maintainer.comment(repo, change.number, "/hold")
                case "push":
                    async with self._pushing:
                        change.heads.append(await author.push(fork, branch, {change.path: text + lines(40)}))
                case "close":
                    # The bot leaves alone a pull request that was closed before it first looked.
                    await until(lambda: self._shown_in_full(change), "the bot's first look", timeout=900)
                    await author.edit_pull(repo, change.number, state="closed")
            await asyncio.sleep(0.3)
        if signs:
            # A signature counts only after the agreement was shown, and GitHub's times have whole seconds.
            await until(lambda: self._shown_in_full(change), "the agreement", timeout=900)
            await asyncio.sleep(1.1)
            await author.comment(repo, change.number, "/cla sign")

    async def open_batches(self):
        """Open two more pull requests for each repository, and grant them all that they need."""
        late = [Change(len(self.changes) + index, "plain", 10) for index in range(4)]
        self.changes += late
        await asyncio.gather(*map(self.play, late))
        return late

    async def move_bases(self):
        await self.stage.maintainer.push(self.tool, "main", {"core/by_hand.txt": "pushed\n"})
        await self.commit_internally("last")

    async def commit_internally(self, index):
        """It races with imports, as the internal side's own people do."""
        for _ in range(5):
            if await asyncio.to_thread(self._commit, {f"{FOLDER}/core/internal_{index}.txt": f"{index}\n"}):
                return
        raise AssertionError("the internal branch kept moving")

    def _commit(self, files):
        stage, git = self.stage, Repository(self.stage.internal)
        parent = git.resolve("refs/heads/main")
        commit = stage.commit_internally(files, branch="draft", start=parent)
        try:
            git.run("update-ref", "refs/heads/main", commit, parent)
        except GitError:
            return False
        return True

"""The real server beside the local GitHub, in one process, with a clock that tests can move on."""

import asyncio
import contextlib
import subprocess
import time
from textwrap import dedent

import yaml
from sqlalchemy import select

from bot.config.mirror.schema import load_mirror
from bot.config.server.schema import load_server
from bot.config.settings.environment import read_settings
from bot.git import Remote, Repository
from bot.mirror import Mirror
from bot.service.app.lifecycle import open_service
from bot.service.runs import store as run_store
from bot.service.runtime.replica import pause
from bot.service.webhooks import bursts
from bot.store import prebuilt, tables, work_queue
from bot.web.server import serving
from tests.support.network import free_port
from tests.support.waiting import until

RULE_FILE = ".github/pullwright.yaml"
BOT = "pullwright[bot]"
FOLDER = "third_party/library"
FILES = {"core/dot.py": "def dot(a, b):\n    return a * b\n", "README.md": "A library.\n"}
_work = tables.work.c
_WORK = select(_work.owner, _work.due_at, _work.error).where(_work.kind != "runs")


class Clock:
    """While it is not running, the machine's speed cannot decide which acts share a second."""

    def __init__(self, running=True):
        self.ahead = 0.0
        self._stopped_at = None if running else int(time.time()) + 0.5

    def run(self):
        self.ahead -= time.time() - self._stopped_at
        self._stopped_at = None

    def __call__(self):
        return (self._stopped_at or time.time()) + self.ahead


def lines(count):
    return "".join(f"line {number}\n" for number in range(count))


class Stage:
    """`acme/library` with an admin, two maintainers, a triager and an outsider who has a fork."""

    def __init__(self, github, clock, folder):
        self.github, self.clock, self.folder = github, clock, folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.app = github.add_app("pullwright")
        github.add_org("acme")
        self.admin, self.maintainer, self.colleague, self.triager, self.outsider = map(
            github.add_user, ("admin", "maintainer", "colleague", "triager", "outsider")
        )
        self.internal = folder / "internal.git"
        self.service = None
        self._running = contextlib.AsyncExitStack()
        self._forks = {}
        self._branches = {}

    async def set_up(self, rules="", files=FILES, server=None, mirror=None, private=False, start=True):
        """`rules` follow the version line; None is no rule file. `mirror` adds to the mirror file."""
        github = self.github
        rule_file = {} if rules is None else {RULE_FILE: "version: 1\n" + dedent(rules)}
        self.repo = await github.add_repo(
            "acme/library", files | rule_file if mirror is None else {}, private
        )
        roles = {
            self.admin: "admin",
            self.maintainer: "write",
            self.colleague: "write",
            self.triager: "triage",
        }
        for person, role in roles.items():
            github.set_role(self.repo, person, role)
        self.installation = github.install(self.app, "acme")
        (self.folder / "cla.md").write_text("You grant us a licence to your contribution.\n")
        config = {
            "version": 1,
            "agreements": {"acme": {"version": "1", "text": "cla.md"}},
            "pools": {
                "here": {
                    "runner": "local",
                    "accelerators": ["cpu", "v6e"],
                    "repos": ["acme/*"],
                    "sandbox": False,
                }
            },
            "writes_a_minute": 10_000,
        }
        if mirror is not None:
            await self._set_up_mirror(files, mirror)
            await self.admin.push(self.repo, "main", rule_file, "Add the rules")
            config["mirrors"] = {"acme/library": "mirror.yaml"}
        (self.folder / "server.yaml").write_text(yaml.safe_dump(config | (server or {})))
        self.environment = {
            "PULLWRIGHT_APP_ID": str(self.app.id),
            "PULLWRIGHT_PRIVATE_KEY": self.app.private_key,
            "PULLWRIGHT_WEBHOOK_SECRET": self.app.webhook_secret,
            "PULLWRIGHT_GITHUB_API_URL": github.api_url,
            "PULLWRIGHT_PUBLIC_URL": self.url,
            "PULLWRIGHT_DATA_DIR": str(self.folder / "data"),
            "PULLWRIGHT_CONFIG": str(self.folder / "server.yaml"),
        }
        await github.drain()
        self.app.webhook_url = f"{self.url}/webhook"
        if start:
            await self.start()
        return self

    async def _set_up_mirror(self, files, settings):
        Repository.create(self.internal)
        self.commit_internally(
            {f"{FOLDER}/{path}": text for path, text in files.items()} | {"other/BUILD": "x\n"}
        )
        config = {
            "version": 1,
            "public": {"url": self.repo.clone_url},
            "internal": {"url": "internal.git", "path": FOLDER},
            "public_only": [".github/**"],
        }
        (self.folder / "mirror.yaml").write_text(yaml.safe_dump(config | settings))
        mirror = Mirror(
            load_mirror(self.folder / "mirror.yaml"), self.folder / "first-export", self.admin.token
        )
        await asyncio.to_thread(mirror.export, init=True)

    def commit_internally(self, files, message="Change things inside", branch="main", start=None):
        """A file given as None is deleted. Returns the commit."""
        git = Repository(self.internal)
        parent = git.resolve(start or f"refs/heads/{branch}") or git.resolve("refs/heads/main")
        script = f"commit refs/heads/{branch}\ncommitter insider <insider@corp.example> now\n"
        script += f"data {len(message.encode())}\n{message}\n" + (f"from {parent}\n" if parent else "")
        for path, text in files.items():
            script += (
                f"D {path}\n" if text is None else f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
            )
        git.run("fast-import", "--quiet", "--force", "--date-format=now", stdin=script.encode())
        return git.resolve(f"refs/heads/{branch}")

    async def start(self):
        settings = read_settings(self.environment)
        if settings.database_url.startswith("sqlite") and not settings.data_dir.exists():
            settings.data_dir.mkdir(mode=0o700)
        opened = open_service(settings, load_server(settings.config), self.clock)
        self.service = await self._running.enter_async_context(opened)
        await self._running.enter_async_context(serving(self.service, "127.0.0.1", self.port))
        await self.settle()

    async def stop(self):
        await self._running.aclose()

    def _busy(self, connection, with_runs):
        soon = time.time() + 0.3 + bursts.QUIET_SECONDS
        # Before and after, since on PostgreSQL a run can end and make work due between two reads.
        running = with_runs and run_store.any_live(connection)
        rows = prebuilt.rows(connection, _WORK)
        errors = [row.error for row in rows if row.error]
        waking = [row for row in rows if row.owner or (row.due_at < soon and not row.error)]
        return waking or running or (with_runs and run_store.any_live(connection)), errors

    async def settle(self, runs=True, failing=False):
        """Wait until nothing is left to do. `runs=False` leaves jobs going; `failing=True` leaves retries."""
        errors, woken = [], self.service.wake_workers.listen()

        async def quiet():
            await self.github.drain()
            sent = len(self.github.deliveries)
            busy, errors[:] = await self.service.db.run(self._busy, runs)
            await self.github.drain()
            return not busy and (failing or not errors) and sent == len(self.github.deliveries)

        try:
            await until(quiet, "the bot to finish", timeout=90, nap=lambda: pause(woken, 0.1))
        except AssertionError as timeout:
            raise AssertionError(f"{timeout}; failing work: {errors}") from None

    async def wait(self, seconds=300, runs=True):
        """Let time pass, with the bot idle; by default more than `trust.settle`."""
        await self.settle(runs)
        self.clock.ahead += seconds

    async def look_again(self, kind="sweep", number=0, **how):
        """What the timer would bring about: a sweep, a mirror's poll ("land") or a wake-up ("pull")."""
        await self.service.db.run(work_queue.make_due, work_queue.Key(kind, self.repo.id, number))
        self.service.wake_workers()
        await self.settle(**how)

    async def open(
        self, files=None, author=None, title="Change things", message="Change things", settle=True, **pull
    ):
        """Open a pull request from the author's fork, and let it settle. Returns its number."""
        author = author or self.outsider
        if author not in self._forks:
            self._forks[author] = await author.fork(self.repo)
        fork, branch = self._forks[author], f"change-{len(self._branches)}"
        files = {"core/new.py": lines(12)} if files is None else files
        await author.push(fork, branch, files, message, start="upstream/main")
        number = await author.open_pull(self.repo, fork, branch, title, **pull)
        self._branches[number] = (author, fork, branch)
        if settle:
            await self.wait()
        return number

    async def push(self, number, files, **how):
        author, fork, branch = self._branches[number]
        return await author.push(fork, branch, files, **how)

    async def force(self, number, commit):
        """Point a pull request's branch at a commit that it once had."""
        author, fork, branch = self._branches[number]
        remote = Remote(fork.clone_url, author.token)
        push = ("push", "--force", remote.url, f"{commit}:refs/heads/{branch}")
        await asyncio.to_thread(Repository(self.repo.path).run, *push, remote=remote)

    async def copy(self, number, settle=True, **pull):
        """Open another pull request on the same commit, from a branch of its own. Returns its number."""
        author, fork, _ = self._branches[number]
        branch, remote = f"change-{len(self._branches)}", Remote(fork.clone_url, author.token)
        push = ("push", remote.url, f"{await self.head(number)}:refs/heads/{branch}")
        await asyncio.to_thread(Repository(self.repo.path).run, *push, remote=remote)
        other = await author.open_pull(self.repo, fork, branch, "The same change", **pull)
        self._branches[other] = (author, fork, branch)
        if settle:
            await self.wait()
        return other

    async def say(self, person, number, body, **how):
        """Comment, and return the bot's answer in words, if it gave one."""
        before = len(await self.replies(number))
        self.last_comment = await person.comment(self.repo, number, body)
        await self.settle(**how)
        return "\n".join((await self.replies(number))[before:])

    async def approve(self, number, person=None, **how):
        review = await (person or self.maintainer).review(self.repo, number)
        await self.settle(**how)
        return review

    async def pull(self, number):
        return await self.admin.pull(self.repo, number)

    async def head(self, number):
        return (await self.pull(number))["head"]["sha"]

    async def merged(self, number):
        return (await self.pull(number))["merged"]

    async def labels(self, number):
        return await self.admin.labels(self.repo, number)

    async def checks(self, number, commit=None):
        return await self.admin.checks(self.repo, commit or await self.head(number))

    async def states(self, number, commit=None):
        """Each check's conclusion, or its status while it has none."""
        return {
            name: run["conclusion"] or run["status"]
            for name, run in (await self.checks(number, commit)).items()
        }

    async def _bot_comments(self, number):
        return [
            one["body"] for one in await self.admin.comments(self.repo, number) if one["user"]["login"] == BOT
        ]

    async def status(self, number):
        """The status comment. There must never be two."""
        found = [body for body in await self._bot_comments(number) if "pullwright:status" in body]
        assert len(found) <= 1
        return found[0] if found else ""

    async def replies(self, number):
        return [body for body in await self._bot_comments(number) if "pullwright:status" not in body]

    async def runs(self, number):
        return await self.service.db.run(run_store.for_pull, self.repo.id, number)

    async def set_rules(self, rules, **how):
        await self.admin.push(
            self.repo, "main", {RULE_FILE: "version: 1\n" + dedent(rules)}, "Change the rules"
        )
        await self.settle(**how)

    def calls(self, since=0):
        return [call for call in self.github.calls[since:] if call.caller == BOT]

    def writes(self, since=0):
        def reads(call):
            return call.method == "GET" or (call.request or {}).get("query", "").startswith("query")

        return [call for call in self.calls(since) if not reads(call) and "access_tokens" not in call.path]

    def git(self, repository, *args):
        return subprocess.run(
            ["git", "-C", repository, *args], capture_output=True, text=True, check=True
        ).stdout

"""The demo's story. People act through the API; all that is shown of the bot is read back from it."""

import asyncio
import time
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel

from bot.demo import sample
from bot.demo.comment_view import CommentView
from bot.demo.scene import DemoFailed, Scene, commit_inside
from bot.git import Repository

_CLA, _TESTS, _SPEED, _SIZING = "cla/pullwright", "tpu-tests", "speed", "sizing"
_COLOURS = {"success": "green", "failure": "red"}
# The sample's `trust.settle`, and one more second because GitHub's times are rounded down.
_READING_SECONDS = 2.2


class Story:
    def __init__(self, scene: Scene, console: Console) -> None:
        self._scene = scene
        self._console = console
        self._repo = scene.repo
        self._watcher = scene.maintainer
        self._started = time.monotonic()
        self._steps = 0

    def _step(self, text: str) -> None:
        self._steps += 1
        self._console.print(
            f"\n[bold]{self._steps}. {text}[/] [dim]({time.monotonic() - self._started:.0f}s)[/]"
        )

    def _show(self, text: str, style: str = "") -> None:
        self._console.print(
            Padding(self._console.render_str(text, markup=False, style=style), (0, 0, 0, 3), expand=False)
        )

    async def _check(self, head: str, name: str, *states: str) -> dict[str, Any]:
        """Wait until a check is in one of these states, and show it. Any other ending stops the demo."""

        async def reached() -> dict[str, Any] | None:
            run = (await self._watcher.checks(self._repo, head)).get(name)
            if run and name in (_TESTS, _SPEED, _SIZING) and run["conclusion"] not in (None, *states):
                raise DemoFailed(f"{name} ended in {run['conclusion']}:\n{run['output']['summary']}")
            return run if run and (run["conclusion"] or run["status"]) in states else None

        run = await self._scene.until(f"{name} to be {states[0]}", reached)
        state = run["conclusion"] or run["status"]
        self._show(
            f"check {name}: {state.replace('_', ' ')}. {run['output']['title']}",
            _COLOURS.get(state, "yellow"),
        )
        return run

    async def _labels(self, number: int, having: str, without: str = "") -> None:
        async def reached() -> set[str] | None:
            labels = await self._watcher.labels(self._repo, number)
            return labels if having in labels and without not in labels else None

        labels = await self._scene.until(f"the label {having}", reached)
        self._show(f"labels: {', '.join(sorted(labels))}", "cyan")

    async def _comment(self, number: int, *saying: str) -> str:
        async def reached() -> str | None:
            bodies = [comment["body"] for comment in await self._watcher.comments(self._repo, number)]
            return next((body for body in bodies if all(words in body for words in saying)), None)

        return await self._scene.until(f"a comment to say {saying[-1]!r}", reached)

    async def _status(self, number: int, saying: str) -> str:
        return await self._comment(number, "pullwright:status", saying)

    def _show_comment(self, body: str, title: str) -> None:
        shown = CommentView(body.partition("\n")[2].partition("<sub>")[0])
        self._console.print(Padding(Panel(shown, title=title), (0, 0, 0, 3)))

    async def _merged(self, number: int) -> None:
        async def reached() -> bool:
            return bool((await self._watcher.pull(self._repo, number))["merged"])

        await self._scene.until(f"#{number} to be merged", reached)
        await self._status(number, "Merged")
        self._show(f"GitHub shows #{number} as Merged.", "bold magenta")

    async def _outsiders_pull_request(self) -> None:
        scene, repo = self._scene, self._repo
        outsider, maintainer = scene.outsider, scene.maintainer

        self._step("An outsider opens a pull request that adds a bfloat16 projection.")
        fork = await outsider.fork(repo)
        head = await outsider.push(fork, "bfloat16", sample.FIRST_TRY, "Add a bfloat16 projection")
        number = await outsider.open_pull(repo, fork, "bfloat16", "Add a bfloat16 projection")
        await self._labels(number, "size:S")
        await self._check(head, _CLA, "failure")
        await self._check(head, _TESTS, "queued")
        self._show_comment(await self._status(number, "Blocked"), "the status comment")

        self._step("They comment /cla sign.")
        await outsider.comment(repo, number, "/cla sign")
        await self._check(head, _CLA, "success")

        self._step("A maintainer reads the change and adds kokoro:force-run.")
        await asyncio.sleep(_READING_SECONDS)
        await maintainer.label(repo, number, "kokoro:force-run")
        await self._labels(number, "size:S", without="kokoro:force-run")
        failed = await self._check(head, _TESTS, "failure")
        summary = failed["output"]["summary"]
        if "test_long_sums_stay_exact" not in summary:
            raise DemoFailed(f"the job failed, but not in the sample's test:\n{summary}")
        for line in summary.splitlines():
            if line.startswith("FAILED"):
                self._show(line, "dim")

        self._step("The outsider pushes a fix. The new commit needs a grant of its own.")
        head = await outsider.push(fork, "bfloat16", sample.FIX, "Keep the sum in float32")
        await self._check(head, _TESTS, "queued")

        self._step("The maintainer approves, which under these rules also starts the tests.")
        await asyncio.sleep(_READING_SECONDS)
        await maintainer.review(repo, number)
        await self._labels(number, "ready to pull")
        await self._check(head, _TESTS, "success")

        self._step("Every gate has passed for that commit, so it is imported, and then exported.")
        await self._merged(number)
        await self._check(head, "import/pullwright", "success")
        imported = scene.internal.line("log", "-1", "--format=%h %s, by %an", "main")
        self._show(f"internal: {imported}, under {sample.FOLDER}/")
        public = Repository(repo.path)
        self._show(f"public:   {public.line('log', '-1', '--format=%h %s', 'main')}")
        self._show(f"          second parent: {public.line('rev-parse', '--short', 'main^2')}, as approved")

    async def _insiders_change(self) -> None:
        scene = self._scene
        self._step("The rules gain two jobs. A speed-up made inside comes out as a pull request.")
        rules = {".github/pullwright.yaml": sample.RULES_WITH_BENCHMARK}
        await scene.maintainer.push(self._repo, "main", rules, "Time the smoothing")
        commit = commit_inside(
            scene.internal, "public/704", sample.INSIDERS_CHANGE, "Multiply the small side first"
        )

        async def opened() -> list[dict[str, Any]]:
            return await self._watcher.pages(f"/repos/{self._repo.full_name}/pulls")

        [pull] = await scene.until("the export pull request", opened)
        self._show(f"#{pull['number']} {pull['title']}, on {pull['head']['ref']}, by {pull['user']['login']}")
        for check in (_CLA, _SPEED):
            await self._check(pull["head"]["sha"], check, "success")

        self._step("It lands inside, and the export carries it out.")
        scene.internal.run("update-ref", "refs/heads/main", commit)
        await self._merged(pull["number"])

    async def _two_that_clash(self) -> None:
        repo, maintainer, colleague = self._repo, self._scene.maintainer, self._scene.colleague
        self._step("One pull request renames a function, and another adds a caller. Each is green.")
        opened = []
        for author, branch, files, title in (
            (colleague, "round-up", sample.RENAMING, "Rename padded to round_up"),
            (maintainer, "memory", sample.NEW_CALLER, "Estimate an array's memory"),
        ):
            head = await author.push(repo, branch, files, title)
            opened.append((await author.open_pull(repo, repo, branch, title), head, title))
        reading = asyncio.create_task(asyncio.sleep(_READING_SECONDS))
        for author, (number, head, title) in zip((colleague, maintainer), opened, strict=True):
            self._show(f"#{number} {title}")
            await self._check(head, _SIZING, "success")
            await author.comment(repo, number, "/cla sign")
        (first, _, _), (second, _, _) = opened

        self._step("Both are approved. The merge queue tests what main would be, and keeps one out.")
        await reading
        await maintainer.review(repo, first)
        await self._merged(first)
        await colleague.review(repo, second)
        self._show_comment(await self._comment(second, "### Out of the merge queue"), f"on #{second}")
        self._show(f"#{second} stays open, and main stays green.", "bold")

    async def tell(self) -> None:
        scene = self._scene
        self._console.print(
            f"Pullwright is serving at {scene.server_url}, for a local GitHub at {scene.github.url}."
        )
        self._console.print("No TPU is used: the v6e-8 job runs real JAX on eight virtual CPU devices.")
        if not scene.sandboxed:
            self._console.print(
                "[yellow]bubblewrap is missing or cannot run, so the sample's tests run unsandboxed.[/]"
            )
        await self._outsiders_pull_request()
        await self._insiders_change()
        await self._two_that_clash()

    async def outcome(self) -> dict[str, Any]:
        pulls = []
        for pull in await self._watcher.pages(f"/repos/{self._repo.full_name}/pulls?state=all"):
            number, head = pull["number"], pull["head"]["sha"]
            checks = await self._watcher.checks(self._repo, head)
            pulls.append(
                {
                    "number": number,
                    "head": head,
                    "merged": pull["merged_at"] is not None,
                    "labels": sorted(label["name"] for label in pull["labels"]),
                    "checks": {name: run["conclusion"] for name, run in checks.items()},
                }
            )
        paths = {"public": str(self._repo.path), "internal": str(self._scene.internal.path)}
        return {**paths, "pulls": sorted(pulls, key=lambda pull: pull["number"])}

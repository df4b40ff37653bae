"""A run's page, its log and its artifacts."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

import structlog
from aiohttp import web
from pydantic import ValidationError

from bot.config.rules.jobs import JobRule
from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.timings import TimedTest
from bot.jobs.dispatch import Runners
from bot.jobs.request import Outage
from bot.model.pulls import Repo
from bot.model.runs import CONFIDENCE, Run
from bot.policy.runs.parts import most_telling
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.access_cache import Freshness
from bot.service.runs import store as run_store
from bot.store.database import Database
from bot.text import culprits as culprit_text
from bot.text import scheduling
from bot.text.runs import about_rehearsal, describe, figures, why_untrusted
from bot.text.terminal import Screen, Span
from bot.web.pages import HEADERS, Handler, Pages, static

log = structlog.get_logger()
SHOWN_BYTES, SHOWN_LINES, SHOWN_ARTIFACTS = 200_000, 1000, 500
SLOWEST_TESTS, TESTS_A_PAGE = 10, 500
REFRESH_SECONDS = 10
# A job wrote these bytes, so no browser may take them for a page of ours, or for a script.
_INERT = HEADERS | {"Content-Security-Policy": "default-src 'none'; sandbox"}
_WITH_SCRIPT = HEADERS["Content-Security-Policy"] + "; script-src 'self'; connect-src 'self'"
_AXES = (0.05, 0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True)
class _VisibleRun:
    run: Run
    repo: Repo
    rule: JobRule | None
    parts: tuple[Run, ...]

    @property
    def is_sharded(self) -> bool:
        return any(run.request.part and run.request.part.shards > 1 for run in self.parts)

    @property
    def logged(self) -> Run:
        """The run whose log is shown: for a job with parts, its last attempt or the shard that failed."""
        if not self.is_sharded:
            return self.parts[-1] if self.parts else self.run
        has_failed = self.run.result and self.run.result.conclusion != "success"
        return most_telling(self.parts) if has_failed else self.run


def _shard(run: Run) -> int:
    return run.request.part.shard if run.request.part else 0


def _waiting(run: Run) -> str | None:
    return scheduling.exactly(run.booking.wait) if run.booking.wait and run.state == "queued" else None


def _rule(run: Run) -> JobRule | None:
    try:
        return JobRule.model_validate_json(run.request.definition)
    except ValidationError:
        return None


def _is_members_only(rule: JobRule | None) -> bool:
    return rule is None or rule.logs != "public"


def _findings(run: Run, rule: JobRule | None) -> dict[str, object]:
    result = run.result
    rehearsal = about_rehearsal(result.rehearsal) if result else []
    timed = result.benchmarks if result else ()
    limit = rule.benchmarks.allowed_slowdown if rule and rule.benchmarks else None
    widest = max(abs(end or 0) for end in (limit, *(end for each in timed for end in (each.low, each.high))))
    return {
        "waiting": _waiting(run),
        "cost": result and result.chip_hours and scheduling.hours(result.chip_hours),
        "rehearsal": rehearsal[0].replace("**", "") if rehearsal else "",
        "benchmarks": [(each, figures(each)) for each in timed],
        "limit": limit,
        "inputs": {name: one.value for name, one in rule.declared_inputs.items()} if rule else {},
        "why_untrusted": why_untrusted(run.request),
        "reach": next((reach for reach in _AXES if reach > widest), _AXES[-1]),
        "confidence": f"{CONFIDENCE:.0%}",
    }


@lru_cache(8)
def _rendered(end: bytes) -> tuple[list[Span], bool]:
    """Render a log's last lines, and say if there were more. All who follow one run share the result."""
    screen = Screen(end.decode(errors="replace").replace("\0", "\ufffd"))
    return screen.spans(SHOWN_LINES), screen.height > SHOWN_LINES


async def _screen(stored_log: Blob | None) -> tuple[list[Span], bool]:
    """Render the end of a log, and say whether anything before it is left out."""
    if stored_log is None:
        return [], False
    end = await stored_log.part(stored_log.size - SHOWN_BYTES)
    spans, is_cut = await asyncio.to_thread(_rendered, end)
    return spans, is_cut or stored_log.size > SHOWN_BYTES


async def _send(
    request: web.Request, blob: Blob | None, start: int, headers: dict[str, str]
) -> web.StreamResponse:
    """Stream a stored file. The first chunk is read before the status is sent, so an outage gives 503."""
    if blob is None or start >= blob.size:
        return web.Response(headers=_INERT | headers)
    chunks = blob.chunks(start)
    first = await anext(chunks)
    response = web.StreamResponse(headers=_INERT | headers)
    response.content_length = blob.size - start
    await response.prepare(request)
    if request.method != "HEAD":
        await response.write(first)
        try:
            async for chunk in chunks:
                await response.write(chunk)
        except Outage as error:
            log.warning("a download was cut short", error=str(error))
            response.force_close()
    return response


class _RunPages:
    def __init__(self, db: Database, pages: Pages, access_control: AccessControl, runners: Runners) -> None:
        self._db = db
        self._store = runners.store
        self._pages, self._access_control = pages, access_control

    async def _find(self, request: web.Request) -> _VisibleRun | None:
        id = request.match_info["run"]
        if (run := await self._db.run(run_store.find, id)) is None:
            return None
        # A page that follows a log asks every two seconds, which GitHub's budget would not bear.
        is_polled = run.state != "done" and "follow" in request.query and request.path.endswith(f"{id}/log")
        rule, freshness = _rule(run), Freshness.RECENT if is_polled else Freshness.NOW
        visitor = self._pages.visitor(request)
        repo = await self._access_control.admit(run.repo_id, visitor, _is_members_only(rule), freshness)
        parts = await self._db.run(run_store.parts_of, [id]) if repo and rule and rule.has_parts else ()
        return _VisibleRun(run, repo, rule, parts) if repo else None

    def guarded(
        self, handler: Callable[[web.Request, _VisibleRun], Awaitable[web.StreamResponse]]
    ) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if (shown := await self._find(request)) is None:
                # The same answer whether or not the run exists.
                await self._access_control.fail_in_outage()
                return self._pages.render(request, "no_run.html", 404)
            try:
                return await handler(request, shown)
            except ConnectionError:
                return web.Response(status=499)
            except Outage as error:
                log.warning("cannot read a run's files", error=str(error))
                said = "Pullwright cannot reach its storage just now. Nothing is lost; try again soon."
                return self._pages.message(request, 503, "Not available", said)

        return self._pages.guarded(handle)

    async def _artifacts(self, run: Run, owner: str) -> dict[str, Blob]:
        """List a run's artifacts. There are none until it ends, since they may be half written."""
        return await self._store.artifacts(owner) or {} if run.state == "done" else {}

    async def _times(self, run: Run, owner: str) -> list[TimedTest]:
        return await self._store.test_times(owner) if run.result and run.result.tests else []

    async def _files(self, run: Run, logged: Run) -> dict[str, object]:
        owner, stored_log = await self._store.shown(run.request.id)
        if logged is not run:
            _, stored_log = await self._store.shown(logged.request.id)
        times = await self._times(run, owner)
        size, files = stored_log.size if stored_log else 0, await self._artifacts(run, owner)
        spans, is_cut = await _screen(stored_log)
        listed = list(files.items())[:SHOWN_ARTIFACTS]
        return {
            "slowest": times[:SLOWEST_TESTS],
            "timed": len(times),
            "log": spans,
            "log_size": size,
            "log_is_cut": is_cut,
            "artifacts": [(name, quote(name, errors="replace"), blob.size) for name, blob in listed],
            "more_artifacts": len(files) - len(listed),
        }

    async def page(self, request: web.Request, shown: _VisibleRun) -> web.StreamResponse:
        run, files = shown.run, None
        try:
            files = await self._files(run, shown.logged)
        except Outage as error:
            log.warning("cannot read a run's files", error=str(error))
        response = self._pages.render(
            request,
            "run.html",
            200 if files else 503,
            run=run,
            repo=shown.repo,
            verdict=describe(run)[0],
            culprit_text=culprit_text,
            members_only=_is_members_only(shown.rule),
            files=files,
            logged=shown.logged,
            is_sharded=shown.is_sharded,
            attempts=[(part, describe(part)[0], _waiting(part)) for part in sorted(shown.parts, key=_shard)],
            refresh=REFRESH_SECONDS,
            **_findings(run, shown.rule),
        )
        response.headers["Content-Security-Policy"] = _WITH_SCRIPT
        if run.state == "queued" or (shown.is_sharded and not run.result) or not files:
            response.headers["Refresh"] = str(REFRESH_SECONDS)
        return response

    async def tests(self, request: web.Request, shown: _VisibleRun) -> web.StreamResponse:
        if not re.fullmatch("[0-9]{1,9}", start := request.query.get("start", "0")):
            raise web.HTTPBadRequest(text="`start` must be a number of tests.\n")
        owner, _ = await self._store.shown(shown.run.request.id)
        words = request.query.get("q", "").strip()[:300]
        tests = [test for test in await self._times(shown.run, owner) if words.lower() in test.name.lower()]
        return self._pages.render(
            request,
            "run_tests.html",
            run=shown.run,
            repo=shown.repo,
            words=words,
            start=int(start),
            tests=tests[int(start) :][:TESTS_A_PAGE],
            total=len(tests),
            seconds=sum(test.seconds for test in tests),
        )

    async def log(self, request: web.Request, shown: _VisibleRun) -> web.StreamResponse:
        if not re.fullmatch("[0-9]{1,15}", offset := request.query.get("offset", "0")):
            raise web.HTTPBadRequest(text="`offset` must be a number of bytes.\n")
        # The state was read first, so with `done` the log is whole.
        _, stored_log = await self._store.shown(shown.logged.request.id)
        size = stored_log.size if stored_log else 0
        headers = {
            "Content-Type": "text/plain; charset=utf-8",
            "Pullwright-Next-Offset": str(size),
            "Pullwright-Run-State": shown.run.state,
        }
        if request.query.get("follow") == "screen" and size > int(offset):
            # New output can redraw earlier lines, so the page gets the whole screen again.
            spans, is_cut = await _screen(stored_log)
            del headers["Content-Type"]
            return web.json_response({"spans": spans, "cut": is_cut}, headers=_INERT | headers)
        start = max(int(offset), size - SHOWN_BYTES if "follow" in request.query else 0)
        return await _send(request, stored_log, start, headers)

    async def artifact(self, request: web.Request, shown: _VisibleRun) -> web.StreamResponse:
        name, (owner, _) = request.match_info["name"], await self._store.shown(shown.run.request.id)
        if (blob := (await self._artifacts(shown.run, owner)).get(name)) is None:
            said = "The run has no artifact of that name, or it is no longer kept."
            return self._pages.message(request, 404, "No such artifact", said)
        saved_as = quote(name.rpartition("/")[2], errors="replace")
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": f"attachment; filename*=UTF-8''{saved_as}",
        }
        return await _send(request, blob, 0, headers)


def routes(db: Database, pages: Pages, access_control: AccessControl, runners: Runners) -> list[web.RouteDef]:
    results, run = _RunPages(db, pages, access_control, runners), "/runs/{run:[0-9a-z_-]{1,100}}"
    return [
        web.get(run, results.guarded(results.page)),
        web.get(f"{run}/tests", results.guarded(results.tests)),
        web.get(f"{run}/log", results.guarded(results.log)),
        web.get(f"{run}/artifacts/{{name:(?s:.+)}}", results.guarded(results.artifact)),
        static("run.css"),
        static("run.js", "text/javascript"),
    ]

"""A run's page, its log and its artifacts."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import structlog
from aiohttp import web
from pydantic import ValidationError

from bot.config.jobs import JobRule
from bot.github.errors import GitHubError
from bot.jobs.dispatch import Runners
from bot.jobs.files import RunFolder
from bot.model.pulls import Repo
from bot.model.runs import CONFIDENCE, Run
from bot.service.audience import Audience
from bot.service.context import Service
from bot.store import runs
from bot.store.database import StoreError
from bot.text import scheduling
from bot.text.phrases import moment
from bot.text.runs import about_rehearsal, describe, figures
from bot.web.pages import HEADERS, Pages

log = structlog.get_logger()
SHOWN_BYTES, SHOWN_LINES, SHOWN_ARTIFACTS = 200_000, 1000, 500
REFRESH_SECONDS = 10
_CHUNK = 256 * 1024
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
# A job wrote these bytes, so no browser may take them for a page of ours.
_INERT = HEADERS | {"Content-Security-Policy": "default-src 'none'; sandbox"}


@dataclass(frozen=True)
class _Shown:
    run: Run
    repo: Repo
    folder: RunFolder
    members_only: bool


def _is_members_only(run: Run) -> bool:
    try:
        return JobRule.model_validate_json(run.request.definition).logs != "public"
    except ValidationError:
        return True


def _artifacts(shown: _Shown) -> dict[str, Path]:
    """None while the run lasts, as they may be half written."""
    return shown.folder.artifact_files() if shown.run.state == "done" else {}


def _on_disk(shown: _Shown) -> dict[str, object]:
    tail, files = shown.folder.log_tail(SHOWN_BYTES, SHOWN_LINES), _artifacts(shown)
    listed = [(name, path.stat().st_size) for name, path in list(files.items())[:SHOWN_ARTIFACTS]]
    size = shown.folder.log_size()
    return {
        "log": _TERMINAL_CODES.sub("", tail),
        "log_size": size,
        "log_is_cut": size > SHOWN_BYTES or tail.count("\n") >= SHOWN_LINES,
        "artifacts": [(name, quote(name, errors="replace"), size) for name, size in listed],
        "more_artifacts": len(files) - len(listed),
    }


def _findings(run: Run) -> dict[str, object]:
    result, wait = run.result, run.booking.wait if run.state == "queued" else None
    rehearsal = about_rehearsal(result.rehearsal) if result else []
    return {
        "waiting": wait and scheduling.exactly(wait),
        "cost": result and result.chip_hours and scheduling.hours(result.chip_hours),
        "rehearsal": rehearsal[0].replace("**", "") if rehearsal else "",
        "benchmarks": [(timed, figures(timed)) for timed in result.benchmarks] if result else [],
        "confidence": f"{CONFIDENCE:.0%}",
    }


async def _send(
    request: web.Request, path: Path, start: int, end: int, headers: dict[str, str]
) -> web.StreamResponse:
    """Not FileResponse, which would serve a job's `NAME.gz` in place of `NAME`."""
    response = web.StreamResponse(headers=_INERT | headers)
    response.content_length = end - start
    await response.prepare(request)
    if start < end and request.method != "HEAD":
        with path.open("rb") as file:
            file.seek(start)
            while chunk := await asyncio.to_thread(file.read, min(_CHUNK, end - file.tell())):
                await response.write(chunk)
            if file.tell() < end:
                response.force_close()
    return response


class _RunPages:
    def __init__(self, service: Service, runners: Runners) -> None:
        self._service, self._runners = service, runners
        self._pages, self._audience = Pages(service), Audience(service)

    async def _find(self, request: web.Request) -> _Shown | None:
        id = request.match_info["run"]
        if (run := (await self._service.db.run(runs.by_id, [id])).get(id)) is None:
            return None
        members_only = _is_members_only(run)
        repo = await self._audience.admit(run.repo_id, self._pages.visitor(request), members_only)
        return _Shown(run, repo, self._runners.folder(id), members_only) if repo else None

    def guarded(
        self, handler: Callable[[web.Request, _Shown], Awaitable[web.StreamResponse]]
    ) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                shown = await self._find(request)
            except (GitHubError, StoreError) as error:
                log.warning("cannot tell who may read a run", error=str(error))
                said = "Pullwright cannot tell just now whether you may read this. Try again soon."
                return self._pages.message(request, 503, "Not available", said)
            if shown is None:
                # The same answer whether or not the run exists.
                return self._pages.render(request, "no_run.html", 404)
            try:
                return await handler(request, shown)
            except ConnectionError:
                return web.Response(status=499)

        return handle

    async def page(self, request: web.Request, shown: _Shown) -> web.StreamResponse:
        run = shown.run
        response = self._pages.render(
            request,
            "run.html",
            run=run,
            repo=shown.repo,
            verdict=describe(run)[0],
            asked_at=moment(run.created_at),
            members_only=shown.members_only,
            **_findings(run),
            **await asyncio.to_thread(_on_disk, shown),
        )
        if run.state != "done":
            response.headers["Refresh"] = str(REFRESH_SECONDS)
        return response

    async def log(self, request: web.Request, shown: _Shown) -> web.StreamResponse:
        if not re.fullmatch("[0-9]{1,15}", offset := request.query.get("offset", "0")):
            raise web.HTTPBadRequest(text="`offset` must be a number of bytes.\n")
        # The state was read first, so with `done` the log is whole.
        size = await asyncio.to_thread(shown.folder.log_size)
        headers = {
            "Content-Type": "text/plain; charset=utf-8",
            "Pullwright-Next-Offset": str(size),
            "Pullwright-Run-State": shown.run.state,
        }
        return await _send(request, shown.folder.log, min(int(offset), size), size, headers)

    async def artifact(self, request: web.Request, shown: _Shown) -> web.StreamResponse:
        path = (await asyncio.to_thread(_artifacts, shown)).get(request.match_info["name"])
        if path is None:
            said = "The run has no artifact of that name, or it is no longer kept."
            return self._pages.message(request, 404, "No such artifact", said)
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.name, errors='replace')}",
        }
        return await _send(request, path, 0, path.stat().st_size, headers)


def routes(service: Service, runners: Runners) -> list[web.RouteDef]:
    pages, run = _RunPages(service, runners), "/runs/{run:[0-9a-z_-]{1,100}}"
    return [
        web.get(run, pages.guarded(pages.page)),
        web.get(f"{run}/log", pages.guarded(pages.log)),
        web.get(f"{run}/artifacts/{{name:(?s:.+)}}", pages.guarded(pages.artifact)),
    ]

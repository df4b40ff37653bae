"""The repositories, the queue of pull requests, and one pull request."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aiohttp import web
from sqlalchemy import Connection

from bot.config.rules.schema import RULE_FILE
from bot.model.controls import Part, Pause
from bot.model.people import Account
from bot.model.progress import OPEN_STAGES, Stage
from bot.service.controls import mode_store, pauses
from bot.service.dashboard import queries as page_queries
from bot.service.dashboard.access import Access, AccessControl
from bot.service.pulls import landings, summary
from bot.service.pulls.summary import Selection
from bot.service.runs import store as run_store
from bot.service.runtime.context import Service
from bot.text import pauses as pause_words
from bot.text import timeline
from bot.text.runs import describe
from bot.web.listing import Address, Paging
from bot.web.pages import Pages

REPOS_A_PAGE, PULLS_A_PAGE, LATELY_OVER = 30, 50, 10
LONGEST_WAITS, SHOWN_RUNS, SHOWN_ENTRIES = 5, 50, 300
TEAMS_ASKED = 20
_FILTERS = ("stage", "waiting_for", "author", "page")
REPO_PATH = "/repos/{owner}/{repo}"
_PARTS: tuple[Part, ...] = ("landing", "import", "export")


def repo_name(request: web.Request) -> str:
    return f"{request.match_info['owner']}/{request.match_info['repo']}"


def repo_heading(connection: Connection, access: Access) -> dict[str, Any]:
    """What `repo_head.html` shows."""
    paused, id = pauses.read(connection), access.repo.id
    stops: list[Pause | None] = [paused.stopping(id, part) for part in _PARTS]
    return {
        "access": access,
        "notices": [(pause_words.plain(pause), pause.since) for pause in dict.fromkeys(stops) if pause],
        "in_shadow": access.member and bool(mode_store.find(connection, id).features("shadow")),
    }


def _total(tally: Mapping[int, Counter[Stage]]) -> dict[Stage, int]:
    return {stage: sum(counts[stage] for counts in tally.values()) for stage in OPEN_STAGES}


def _queue(connection: Connection, address: Address, chosen: Selection) -> dict[str, Any]:
    counts = _total(summary.tally(connection, chosen))
    listed = {stage: count for stage, count in counts.items() if stage == address["stage"]} or counts
    paging = Paging.of(address, sum(listed.values()), PULLS_A_PAGE)
    lines = summary.page(connection, chosen, listed, paging.skip, paging.size)
    return {"counts": counts, "lines": lines, "paging": paging, "address": address}


def _home(connection: Connection, every: Selection, theirs: Selection | None) -> dict[str, Any]:
    tally = summary.tally(connection, every)
    counts, mine = _total(tally), _total(summary.tally(connection, theirs) if theirs else {})
    shown = (theirs, mine) if theirs and any(mine.values()) else (every, counts)
    return {
        "tally": tally,
        "counts": counts,
        "mine": mine,
        "longest": summary.page(connection, *shown, 0, LONGEST_WAITS),
        "paused": pauses.read(connection),
        "modes": mode_store.every(connection),
    }


def _pull(connection: Connection, access: Access, number: int) -> dict[str, Any] | None:
    key = (access.repo.id, number)
    found = summary.find(connection, *key)
    if found is None or (found[0].shadow and not access.member):
        return None
    line, reasons = found
    grants, ran = page_queries.grants_of(connection, *key), run_store.for_pull(connection, *key)
    records = (
        grants[::-1],
        page_queries.holds_of(connection, *key),
        ran,
        landings.for_pull(connection, *key),
    )
    return repo_heading(connection, access) | {
        "line": line,
        "reasons": reasons,
        "grants": grants,
        "runs": [(run, *timeline.run_state(run), describe(run)[0]) for run in ran[::-1][:SHOWN_RUNS]],
        "entries": timeline.timeline(line, reasons, *records)[:SHOWN_ENTRIES],
    }


class _QueuePages:
    def __init__(self, service: Service) -> None:
        self._db, self._pages, self._audience = service.db, Pages(service), AccessControl(service)

    def _render(self, request: web.Request, template: str, **values: Any) -> web.Response:
        return self._pages.render(request, template, stages=timeline.STAGES, **values)

    async def _access(self, request: web.Request) -> Access:
        """An id decides alone, as the name in an old link may be nobody's by now, or another's."""
        visitor, repo_id = self._pages.visitor(request), Address(request, "repo_id").number("repo_id")
        if repo_id is None:
            access = await self._audience.named(repo_name(request), visitor)
        else:
            access = await self._audience.numbered(repo_id, visitor)
        if access is None:
            raise self._pages.not_found(request)
        return access

    async def _waiting_for(self, visitor: Account, seen: Selection) -> Selection:
        awaited = await self._db.run(summary.awaited_teams, seen.repo_ids, TEAMS_ASKED)
        return replace(seen, waiting_for=visitor.login, teams=await self._audience.teams_of(visitor, awaited))

    async def _filtered(self, request: web.Request, address: Address, seen: Selection) -> Selection:
        """Only a visitor's own teams are looked up, as who else is in one is not theirs to know."""
        awaited, author = (address[name].removeprefix("@") for name in ("waiting_for", "author"))
        chosen, visitor = replace(seen, waiting_for=awaited, author=author), self._pages.visitor(request)
        if visitor and visitor.login.lower() == awaited.lower():
            return await self._waiting_for(visitor, chosen)
        return chosen

    async def home(self, request: web.Request) -> web.Response:
        visitor, address = self._pages.visitor(request), Address(request, "name", "page")
        view = await self._audience.view(visitor)
        every = Selection(view.repos, view.member_of)
        theirs = await self._waiting_for(visitor, every) if visitor else None
        values = await self._db.run(_home, every, theirs)
        tally = values["tally"]
        named = [repo for repo in view.repos.values() if address["name"].lower() in repo.name.lower()]
        named.sort(key=lambda repo: (-tally.get(repo.id, Counter()).total(), repo.name.lower()))
        paging = Paging.of(address, len(named), REPOS_A_PAGE)
        listed = named[paging.skip :][: paging.size]
        values |= {"view": view, "repos": view.repos, "access": None, "address": address}
        return self._render(request, "home.html", listed=listed, paging=paging, **values)

    async def queue(self, request: web.Request) -> web.Response:
        view = await self._audience.view(self._pages.visitor(request))
        address = Address(request, *_FILTERS)
        chosen = await self._filtered(request, address, Selection(view.repos, view.member_of))
        values = await self._db.run(_queue, address, chosen)
        return self._render(request, "queue.html", repos=view.repos, access=None, over=[], **values)

    async def repo(self, request: web.Request) -> web.Response:
        access, address = await self._access(request), Address(request, *_FILTERS)
        repos = {access.repo.id: access.repo}
        chosen = await self._filtered(request, address, Selection(repos, repos if access.member else ()))

        def read(connection: Connection) -> dict[str, Any]:
            filtered = any(address[name] for name in _FILTERS)
            over = [] if filtered else summary.lately_over(connection, chosen, LATELY_OVER)
            return _queue(connection, address, chosen) | repo_heading(connection, access) | {"over": over}

        return self._render(request, "queue.html", repos=repos, **await self._db.run(read))

    async def pull(self, request: web.Request) -> web.Response:
        values = await self._db.run(_pull, await self._access(request), int(request.match_info["number"]))
        if values is None:
            raise self._pages.not_found(request)
        words = {"grant_names": timeline.GRANTS, "grant_sources": timeline.SOURCES}
        return self._render(request, "pull.html", rule_file=RULE_FILE, **words, **values)


def routes(service: Service) -> list[web.RouteDef]:
    pages, guarded = _QueuePages(service), Pages(service).guarded
    return [
        web.get("/", guarded(pages.home)),
        web.get("/queue", guarded(pages.queue)),
        web.get(REPO_PATH, guarded(pages.repo)),
        web.get(REPO_PATH + "/pulls/{number:[0-9]{1,9}}", guarded(pages.pull)),
    ]

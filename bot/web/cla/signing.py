"""/cla/ID: an agreement's text, and the form that signs it."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import cachetools
from aiohttp import web
from markdown_it import MarkdownIt
from markupsafe import Markup

from bot.config.server.agreements import FormField
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.model.cla import Agreement, Signature
from bot.model.people import Account
from bot.service.cla import signatures
from bot.service.dashboard.cla_coverage import covering_listing
from bot.service.pulls.memberships import Memberships
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database
from bot.web.pages import HEADERS, Pages, static

MAX_FIELD_CHARACTERS = 500
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+")
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Letters and symbols that show nothing: the Hangul fillers, the blank Braille cell and the null notehead.
_BLANKS = "\u115f\u1160\u3164\uffa0\u2800\U0001d159"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def _mistake(field: FormField, value: str) -> str | None:
    if not value:
        needed = "Tick this to sign." if field.type == "checkbox" else "Fill this in."
        return needed if field.required else None
    if len(value) > MAX_FIELD_CHARACTERS:
        return f"Use at most {MAX_FIELD_CHARACTERS} characters."
    if field.type == "email" and not _ADDRESS.fullmatch(value):
        return "Write an address such as name@example.com."
    return None


def _is_visible(character: str) -> bool:
    return unicodedata.category(character)[0] not in "CMZ" and character not in _BLANKS


def _tidied(field: FormField, typed: str) -> str:
    if field.type == "checkbox":
        return "yes" if typed else ""
    text = _CONTROLS.sub(" ", typed.replace("\r\n", "\n"))
    if not any(map(_is_visible, text)):
        return ""
    if field.type == "email":
        text = "".join(one for one in text if unicodedata.category(one) != "Cf" and one not in _BLANKS)
    return text.strip() if field.type == "multiline" else " ".join(text.split())


class _AgreementPage:
    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        settings: Settings,
        agreements: Mapping[str, Agreement],
        pages: Pages,
        clock: Clock,
        wake_workers: Wakeup,
        memberships: Memberships,
    ) -> None:
        self._memberships = memberships
        self._db = db
        self._config = config
        self._settings = settings
        self._agreements = agreements
        self._clock = clock
        self._wake_workers = wake_workers
        self._pages = pages
        self._html: cachetools.LRUCache[str, Markup] = cachetools.LRUCache(100)

    def _agreement(self, request: web.Request) -> Agreement:
        if (agreement := self._agreements.get(request.match_info["id"])) is None:
            page = self._pages.message(request, 404, "There is no such agreement", "Follow the check's link.")
            raise web.HTTPNotFound(text=page.text, content_type="text/html", headers=HEADERS)
        return agreement

    def _words(self, agreement: Agreement) -> Markup:
        if agreement.id not in self._html:
            suffix = self._config.agreements[agreement.id].text.suffix.lower()
            self._html[agreement.id] = (
                Markup(_MARKDOWN.render(agreement.text))
                if suffix in (".md", ".markdown")
                else Markup("<pre>{}</pre>").format(agreement.text)
            )
        return self._html[agreement.id]

    async def _coverage(self, agreement: Agreement, visitor: Account | None) -> dict[str, Any]:
        """Find the visitor's best signature, whether theirs was revoked, and the company that covers them."""
        if visitor is None:
            return {"signature": None, "revoked": False, "employer": None}
        in_force, revoked = await self._db.run(signatures.in_force_and_revoked, [visitor])
        signed = sorted(
            (one for one in in_force if one.agreement == agreement.id),
            key=lambda one: (one.version == agreement.version, agreement.accepts(one.version)),
        )
        listing = await covering_listing(self._db, self._memberships, agreement, visitor)
        return {
            "signature": signed[-1] if signed else None,
            "revoked": (agreement.id, visitor.id) in revoked,
            "employer": listing and self._config.agreements[agreement.id].companies[listing.company].name,
            "domain": listing.name if listing and listing.kind == "domain" else None,
        }

    async def show(
        self,
        request: web.Request,
        status: int = 200,
        typed: Mapping[str, str] | None = None,
        mistakes: Mapping[str, str] | None = None,
    ) -> web.Response:
        agreement, visitor = self._agreement(request), self._pages.visitor(request)
        settings = self._config.agreements[agreement.id]
        coverage = await self._coverage(agreement, visitor)
        draft = self._pages.drafts.read(request, request.path) if visitor and typed is None else {}
        response = self._pages.render(
            request,
            "agreement.html",
            status,
            agreement=agreement,
            settings=settings,
            words=self._words(agreement),
            managed={
                key: one for key, one in settings.companies.items() if visitor and visitor.id in one.managers
            },
            typed=typed or self._typed(agreement, draft),
            from_draft=bool(draft),
            again="again" in request.query,
            mistakes=mistakes or {},
            longest=MAX_FIELD_CHARACTERS,
            **coverage,
        )
        if draft:
            self._pages.drafts.drop(request, response)
        return response

    def _typed(self, agreement: Agreement, form: Mapping[str, str]) -> dict[str, str]:
        fields = self._config.agreements[agreement.id].fields
        return {key: _tidied(field, form.get(f"field-{key}", "")) for key, field in fields.items()}

    async def plain(self, request: web.Request) -> web.Response:
        return web.Response(text=self._agreement(request).text, headers=HEADERS)

    async def sign(self, request: web.Request) -> web.Response:
        agreement, form = self._agreement(request), await self._pages.form(request)
        visitor = self._pages.require_visitor(request)
        fields = self._config.agreements[agreement.id].fields
        typed = self._typed(agreement, form)
        if (form.get("version"), form.get("sha256")) != (agreement.version, agreement.sha256):
            changed = "The agreement changed after you opened it, so nothing was signed. Read it again."
            return await self.show(request, 409, typed, {"": changed})
        mistakes = {key: said for key, field in fields.items() if (said := _mistake(field, typed[key]))}
        if not form.get("agree"):
            mistakes[":agree"] = "Tick this to sign."
        if mistakes:
            return await self.show(
                request, 422, typed, mistakes | {"": "Not signed yet: see the form below."}
            )
        evidence = f"form on {self._settings.public_url}{request.path}, signed in with GitHub"
        now = self._clock().replace(microsecond=0)
        signature = Signature(agreement.id, agreement.version, agreement.sha256, visitor, now, evidence)
        is_new = await self._db.run(signatures.sign_once, signature, {k: v for k, v in typed.items() if v})
        self._wake_workers()
        raise self._pages.redirect(request.rel_url.raw_path + ("" if is_new else "?again=1"))


def routes(
    db: Database,
    config: ServerConfig,
    settings: Settings,
    agreements: Mapping[str, Agreement],
    pages: Pages,
    clock: Clock,
    wake_workers: Wakeup,
    memberships: Memberships,
) -> list[web.RouteDef]:
    page, guarded = (
        _AgreementPage(db, config, settings, agreements, pages, clock, wake_workers, memberships),
        pages.guarded,
    )
    return [
        web.get("/cla/{id}", guarded(page.show)),
        web.post("/cla/{id}", guarded(page.sign)),
        web.get("/cla/{id}/text", page.plain),
        static("cla.css"),
    ]

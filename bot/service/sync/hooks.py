"""Handles the internal system's calls: that its repository was pushed to, and how its tests went."""

import asyncio
import hashlib
import hmac
import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

import msgspec
import structlog

from bot.config.loader.patterns import search
from bot.config.mirror.schema import MirrorConfig, load_mirror
from bot.config.server.schema import ServerConfig
from bot.github.webhooks import is_signed
from bot.model.problems import InvalidFile
from bot.model.records import Feedback, FeedbackState
from bot.service.pulls import exports
from bot.service.runtime.wakeup import Wakeup
from bot.service.sync import store as sync_store
from bot.store import work_queue
from bot.store.database import Database
from bot.text.escape import as_shown

log = structlog.get_logger()
MAX_SUMMARY_BYTES = 20_000
_LINK = re.compile(r"https?://[!-~]{1,2000}")


class BadReport(Exception):
    """A test report is malformed. The message says how."""


class NotKnown(Exception):
    """The caller is authenticated, but names a repository or commit that the bot does not know yet."""


class _Public(msgspec.Struct, forbid_unknown_fields=True):
    summary: str = ""
    url: str = ""


class _Report(msgspec.Struct):
    """The body of a test report. Any other field is taken to be internal, and is not read."""

    pull: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
    commit: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40}\Z")]
    state: FeedbackState
    public: _Public = msgspec.field(default_factory=_Public)


def _same(given: str, secret: str) -> bool:
    """Compare in constant time. Comparing digests also hides the secret's length."""
    return hmac.compare_digest(
        *(hashlib.sha256(one.encode(errors="replace")).digest() for one in (given, secret))
    )


@dataclass(frozen=True)
class InternalCaller:
    """The internal system of one mirror, once it has shown that it knows the secret."""

    db: Database
    wake_workers: Wakeup
    name: str
    file: str
    config: MirrorConfig

    async def _repo_id(self) -> int:
        if (repo_id := await self.db.run(sync_store.owner, self.name, self.file)) is None:
            raise NotKnown(f"Pullwright has not seen {self.name} on GitHub yet; is the App installed there?")
        return repo_id

    async def pushed(self) -> None:
        """Have the mirror synced now."""
        await self.db.run(work_queue.make_due, work_queue.Key("land", await self._repo_id()))
        self.wake_workers()

    def _read(self, body: bytes) -> tuple[int, Feedback]:
        try:
            report = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=_Report)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadReport(str(error)) from None
        summary, url = report.public.summary.strip(), report.public.url
        if len(summary.encode()) > MAX_SUMMARY_BYTES:
            raise BadReport(f"`public.summary` may have at most {MAX_SUMMARY_BYTES:,} bytes")
        if url and not _LINK.fullmatch(url):
            raise BadReport("`public.url` must be an http:// or https:// address in ASCII")
        return report.pull, Feedback(report.commit, report.state, summary, url)

    def _is_forbidden(self, text: str) -> bool:
        # Colour codes can split a forbidden word, and a link spells a path with %2F.
        shown = as_shown(text)
        forms = {text, shown, unquote(shown)}
        return any(search(f"(?m){pattern}", form) for pattern in self.config.forbid for form in forms)

    async def report(self, body: bytes) -> bool:
        """Store a test report. Returns False if its text was withheld; the verdict is still shown."""
        number, report = self._read(body)
        if withheld := self._is_forbidden(report.summary) or self._is_forbidden(report.url):
            log.warning("a test report's public text matches `forbid`, and is withheld", pull=number)
            report = Feedback(report.commit, report.state)
        if not await self.db.run(exports.put_feedback, await self._repo_id(), number, report):
            raise NotKnown(f"{report.commit} is not the head of #{number}, and was never cleared to land")
        self.wake_workers()
        return not withheld


async def authenticate(
    db: Database,
    config: ServerConfig,
    wake_workers: Wakeup,
    name: str,
    body: bytes,
    token: str,
    signature: str,
) -> InternalCaller | None:
    """Check a caller's token or signature. None for a wrong secret, an unknown mirror, or no secret."""
    if (path := config.mirror_file(name)) is None:
        return None
    try:
        mirror = await asyncio.to_thread(load_mirror, path)
        secret = await asyncio.to_thread(mirror.hook_secret.read) if mirror.hook_secret else ""
    except (InvalidFile, ValueError) as error:
        log.error("cannot read a mirror's hook secret", repo=name, error=str(error))
        return None
    if secret and (_same(token, secret) or is_signed(body, signature, secret)):
        return InternalCaller(db, wake_workers, name, path.name, mirror)
    return None

"""Sending one message to a chat webhook or an issue, with only what its readers may see."""

from collections.abc import Sequence
from dataclasses import replace

import aiohttp
import structlog
from yarl import URL

from bot.config.server.notifications import Destination
from bot.config.settings.environment import Settings
from bot.github import guards
from bot.github.app import App
from bot.github.errors import GitHubError, Unavailable
from bot.github.issues import IssuesApi
from bot.model.modes import FEATURES, EffectiveModes
from bot.model.notices import Message, Notice
from bot.service.controls import mode_store
from bot.service.controls.modes import ModeControl
from bot.service.notifications.alerts import is_in_shadow
from bot.service.runtime.context import RepoContexts
from bot.store import repos
from bot.store.database import Database
from bot.text import notices as text
from bot.text.escape import code

log = structlog.get_logger()
TIMEOUT = aiohttp.ClientTimeout(total=10)
MAX_IN_JSON = 100
# After this many attempts a message goes out although GitHub cannot say which repositories are public.
_PATIENT_ATTEMPTS = 5


class NotSent(Exception):
    """A message was not delivered. The text never contains a webhook's URL."""


async def _public_name(db: Database, contexts: RepoContexts, repo_id: int, patient: bool) -> str | None:
    """Get a repository's name from GitHub. None unless it is known to be public."""
    if (known := await db.run(repos.find, repo_id)) is None:
        return None
    try:
        repo = await (await contexts.open(known)).reader.repo()
    except GitHubError as error:
        if patient and isinstance(error, Unavailable):
            raise
        return None
    return repo.name if repo.id == repo_id and not repo.private else None


async def _for_the_public(db: Database, contexts: RepoContexts, message: Message) -> list[Notice]:
    """Strip a message's notices of all that is private.

    Modes and visibility are read now, since they may have changed while the message waited.
    """
    modes = await db.run(mode_store.every)
    live = [
        one
        for one in message.notices
        if not (one.in_shadow or is_in_shadow(one.kind, modes.get(one.repo_id, EffectiveModes())))
    ]
    listed = sorted({one.repo_id for one in live[:MAX_IN_JSON] if one.repo_id})
    names = {id: await _public_name(db, contexts, id, message.attempts < _PATIENT_ATTEMPTS) for id in listed}
    return [
        replace(one, repo=name, detail="")
        if (name := names.get(one.repo_id))
        else Notice(one.kind, one.failing, one.repo_id)
        for one in live
    ]


def _words(settings: Settings, notices: Sequence[Notice], quote: text.Quote) -> str:
    return text.message(notices, quote, settings.public_url) if notices else text.TEST


def _as_json(settings: Settings, message: Message, notices: Sequence[Notice]) -> dict[str, object]:
    site = settings.public_url
    listed = [
        {
            "kind": one.kind,
            "state": "failed" if one.failing else "recovered",
            **{name: getattr(one, name) or None for name in ("repo", "subject", "summary", "detail")},
            "url": site + one.page if site and one.page else None,
            "shadow": one.in_shadow,
        }
        for one in notices[:MAX_IN_JSON]
    ]
    return {"id": message.id, "at": message.made_at.isoformat(), "count": len(notices), "notices": listed}


def webhook_url(destination: Destination) -> URL:
    """Read a destination's URL. This is done for each message, so that the URL can be rotated."""
    assert destination.webhook
    source = destination.webhook.file or f"the variable {destination.webhook.from_env}"
    try:
        url = URL(destination.webhook.read().strip())
    except OSError as error:
        raise NotSent(f"cannot read {source}: {error.strerror}") from None
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise NotSent(f"{source} does not hold an http or https URL")
    return url


async def _to_chat(
    db: Database, settings: Settings, contexts: RepoContexts, destination: Destination, message: Message
) -> bool:
    notices = message.notices if destination.private else await _for_the_public(db, contexts, message)
    if message.notices and not notices:
        return destination.private
    url, body = webhook_url(destination), dict[str, object](text=_words(settings, notices, text.chat_quote))
    if destination.format == "json":
        body |= _as_json(settings, message, notices)
    elif destination.format == "google-chat":
        url = url.update_query(requestId=message.id)
    else:
        body |= {"unfurl_links": False, "unfurl_media": False}
    await guards.ask("a message to a webhook")
    try:
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True) as session,
            session.post(
                url, json=body, headers={"Idempotency-Key": message.id}, allow_redirects=False
            ) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise NotSent(f"cannot reach the webhook ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise NotSent(f"the webhook answered {status}")
    return destination.private


async def _to_issue(
    db: Database,
    settings: Settings,
    app: App,
    contexts: RepoContexts,
    mode_control: ModeControl,
    destination: Destination,
    message: Message,
) -> bool:
    assert destination.issue
    repo, _, number = destination.issue.partition("#")
    client = app.client(await app.installation_of(repo))
    issue = IssuesApi(client, repo, int(number), (await app.identify())[1])
    if await issue.has_comment(text.mark(message.id), message.made_at):
        return destination.private
    repo_id, is_private = await issue.place()
    if not is_private and not await db.run(mode_control.live_on, repo_id, *FEATURES):
        raise NotSent(f"{repo} is public and not live, so nothing is written there")
    if destination.private and not is_private:
        log.warning("a destination is declared private, but its repository is public; detail is left out")
    in_full = destination.private and is_private
    notices = message.notices if in_full else await _for_the_public(db, contexts, message)
    if notices or not message.notices:
        await issue.comment(f"{text.mark(message.id)}\n{_words(settings, notices, code)}")
    return in_full


async def send(
    db: Database,
    settings: Settings,
    app: App,
    contexts: RepoContexts,
    mode_control: ModeControl,
    destination: Destination,
    message: Message,
) -> bool:
    """Send a message, or a test if it has no notices. Returns whether the destination counted as private."""
    try:
        if destination.issue:
            return await _to_issue(db, settings, app, contexts, mode_control, destination, message)
        return await _to_chat(db, settings, contexts, destination, message)
    except GitHubError as error:
        raise NotSent(str(error)) from None

"""The checks on the App itself: its key, the clock, its webhook, and what it is allowed."""

import re
from collections.abc import Iterator, Sequence

from bot.config.server.permissions import (
    ACCESS_EVENTS,
    ALWAYS,
    DIFF_COMMENT_EVENT,
    TITLES,
    WantedPermissions,
    allows,
)
from bot.config.settings.environment import Settings
from bot.github import inspection
from bot.github.client import Client
from bot.github.errors import GitHubError
from bot.model.apps import AppProfile, Hook, HookAttempt, Installation
from bot.service.doctor.finding import Finding, Status

# The App's tokens are dated a minute back, which is all the room that a fast clock has.
NOTABLE_SKEW, HARMFUL_SKEW = 15, 60
TRY_AGAIN = "Run this again later."
_ROUTE = "Check that the webhook's URL leads to this server's /webhook, through any proxy."
# Every App is sent this event, whatever its features.
_CAUSE_ONE = "With the server running, open or edit a pull request, and run this again."
_CAUSES = {
    0: ("got no answer in time", f"Check that the server is running. {_ROUTE}"),
    401: (
        "was refused for its signature (401), so the server has another webhook secret than GitHub",
        "Put one new secret both in the App's settings and in PULLWRIGHT_WEBHOOK_SECRET, and restart.",
    ),
    413: ("was too large for the server or its proxy (413)", "Let the proxy pass bodies of 25 MiB."),
    503: ("could not be stored (503)", "Check that the server is set up and running, and its database."),
}


def _clock(seconds_ahead: float | None) -> Finding:
    remedy = "Keep this machine's clock right with NTP."
    if seconds_ahead is None:
        return Finding("clock", "", "unknown", "GitHub's answer had no date", remedy)
    if (skew := abs(seconds_ahead)) < NOTABLE_SKEW:
        return Finding("clock", "", "ok", "it agrees with GitHub's")
    said = f"it is {skew:.0f} seconds {'ahead of' if seconds_ahead > 0 else 'behind'} GitHub's"
    return Finding("clock", "", "problem" if skew >= HARMFUL_SKEW else "warning", said, remedy)


async def identity(settings: Settings) -> tuple[AppProfile | None, list[Finding]]:
    try:
        greeting = await inspection.greet(settings.api_url, settings.app_id, settings.private_key)
    except GitHubError as error:
        remedy = "Check PULLWRIGHT_GITHUB_API_URL, this machine's network and proxy, and GitHub's status."
        return None, [Finding("github", "", "problem", str(error), remedy)]
    clock, subject = _clock(greeting.seconds_ahead), f"App {settings.app_id}"
    if not (app := greeting.profile):
        said = f"GitHub refuses the App's id or its private key: {greeting.message}"
        if clock.status == "problem" and re.search("'(iat|exp)'", greeting.message):
            return None, [clock, Finding("key", subject, "unknown", said, "Mend the clock first.")]
        remedy = (
            "Compare PULLWRIGHT_APP_ID with the App's settings page, where it is not the installation's id. "
            "If it is right, the key is deleted or another App's: generate one there."
        )
        return None, [Finding("key", subject, "problem", said, remedy), clock]
    found = [Finding("key", subject, "ok", f"GitHub knows it as {app.slug}"), clock]
    if settings.client_id and app.client_id and settings.client_id != app.client_id:
        remedy = f"Set PULLWRIGHT_CLIENT_ID to {app.client_id}, with a client secret of this App."
        found.append(Finding("sign-in", "", "problem", "the client id is not this App's", remedy))
    elif not settings.offers_sign_in:
        said = "it is off, so nobody can see private pages or act as an admin"
        remedy = "Set PULLWRIGHT_CLIENT_ID, _CLIENT_SECRET and _PUBLIC_URL; see docs/operating/setup.md."
        found.append(Finding("sign-in", "", "warning", said, remedy))
    return app, found


def _address(hook: Hook | None, public_url: str | None, page: str) -> Iterator[Finding]:
    wanted = f"{public_url or 'https://YOUR-HOST'}/webhook"
    if hook is None:
        remedy = f"At {page}, make it active with the URL {wanted} and a secret."
        yield Finding("webhook", "", "problem", "the App has no webhook", remedy)
        return
    shown = hook.url.partition("?")[0]
    if public_url and shown.lower() != wanted.lower():
        # A relay may stand between. The deliveries tell whether something takes them.
        said = f"GitHub sends to {shown}, and this server is at {public_url}"
        yield Finding(
            "webhook", "", "warning", said, f"Unless a relay passes them on, set {wanted} at {page}."
        )
    else:
        yield Finding("webhook", "", "ok", f"GitHub sends to {shown}")
    if not hook.has_secret:
        remedy = f"At {page}, set the secret to that in PULLWRIGHT_WEBHOOK_SECRET."
        yield Finding("webhook", "", "problem", "it has no secret, so every delivery is refused", remedy)
    if not hook.verifies_tls:
        remedy = f"At {page}, enable SSL verification."
        yield Finding("webhook", "", "warning", "GitHub does not check the server's certificate", remedy)


def deliveries(attempts: Sequence[HookAttempt]) -> Finding:
    """Judge the webhook by its recent deliveries.

    GitHub never shows the secret, so only they can prove it.
    """
    if not attempts:
        said = "GitHub lists none from the last days, so the webhook's secret is untried"
        return Finding("deliveries", "", "warning", said, _CAUSE_ONE)
    taken = [200 <= one.status < 300 for one in attempts]
    if all(taken):
        return Finding("deliveries", "", "ok", f"all of the last {len(attempts)} were accepted")
    failed = attempts[taken.index(False)]
    cause, remedy = _CAUSES.get(failed.status, (f"was answered with {failed.status}", _ROUTE))
    said = (
        f"{taken.count(False)} of the last {len(attempts)} failed; the newest, at {failed.at:%F %T}Z, {cause}"
    )
    if not taken[0]:
        return Finding("deliveries", "", "problem", said, f"{remedy} {_CAUSE_ONE}")
    # Failures older than every success are over: a new App's ping comes before anyone has its secret.
    if not any(taken[taken.index(False) :]):
        return Finding(
            "deliveries", "", "ok", f"the last {taken.index(False)} were accepted, after earlier failures"
        )
    return Finding("deliveries", "", "warning", said, f"Later ones were accepted. If it recurs: {remedy}")


async def webhook(as_app: Client, app: AppProfile, settings: Settings) -> list[Finding]:
    try:
        hook = await inspection.hook(as_app)
        found = list(_address(hook, settings.public_url, app.settings_url(settings.web_url)))
    except GitHubError as error:
        return [Finding("webhook", "", "unknown", str(error), TRY_AGAIN)]
    try:
        return [*found, deliveries(await inspection.attempts(as_app))] if hook else found
    except GitHubError as error:
        return [*found, Finding("deliveries", "", "unknown", str(error), TRY_AGAIN)]


def _for(rows: list[str]) -> str:
    return "every feature" if ALWAYS in rows else ", ".join(rows)


def allowed(
    app: AppProfile, installation: Installation, wanted: WantedPermissions, web_url: str
) -> Iterator[Finding]:
    """Check an installation's permissions and events against those wanted.

    What the App does not ask for is fixed in its settings, and the rest by accepting its request.
    """
    asked, has, account = app.allowance, installation.allowance, installation.allowance.account
    page = f"{app.settings_url(web_url)}/permissions"
    accept = f"have an owner of {account} accept the App's request at {installation.url}"
    lacking = False
    for (name, level), rows in wanted.permissions.items():
        if allows(has.permissions, name, level) or (
            level == "read" and (name, "write") in wanted.permissions
        ):
            continue
        lacking = True
        if allows(asked.permissions, name, level):
            said, remedy = f"has not accepted {name}:{level}", f"To mend it, {accept}."
        else:
            access = "Read and write" if level == "write" else "Read-only"
            said, remedy = (
                f"lacks {name}:{level}",
                f"Set {TITLES[name]} to {access} at {page}, then {accept}.",
            )
        # Most pull requests touch no workflow.
        status: Status = "warning" if set(rows) == {"workflow changes"} else "problem"
        yield Finding("permission", account, status, f"{said}, for {_for(rows)}", remedy)
    if not lacking:
        yield Finding("permission", account, "ok", "it has all that its repositories' rules and modes need")
    # The right to write checks brings their events with it.
    heard = {
        *has.events,
        *(("check_run", "check_suite") if allows(has.permissions, "checks", "write") else ()),
    }
    for event, rows in wanted.events.items():
        if event not in heard:
            remedy = f"To mend it, {accept}." if event in asked.events else f"Subscribe to it at {page}."
            # Without these, the next reconcile still finds an edit or lost access, as does landing.
            status = "warning" if event in (*ACCESS_EVENTS, DIFF_COMMENT_EVENT) else "problem"
            yield Finding("event", account, status, f"is not sent {event}, for {_for(rows)}", remedy)
    if heard >= set(wanted.events):
        yield Finding("event", account, "ok", "it is sent all that are needed")

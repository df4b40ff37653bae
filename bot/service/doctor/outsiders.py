"""The checks on outsiders: who can sign the CLA, and whose installations are not served."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github import inspection
from bot.model.apps import AppProfile, Installation
from bot.model.cla import Agreement
from bot.service.doctor.finding import Finding, Status

_MAX_LISTED = 20


@dataclass
class AgreementUse:
    """How the repositories that ask for an agreement use it."""

    in_public: bool = False
    """Whether any of them is public."""
    command_is_open: bool = True
    """Whether all of them let an outsider comment `/cla sign`."""


def unserved(installations: Sequence[Installation], expected: Collection[str]) -> Iterator[Finding]:
    """One finding for each installation that gets no service. `expected` are logins in lower case.

    Anyone can install a public App, so it is a problem only on an account that the operator expects served.
    """

    def is_expected(one: Installation) -> bool:
        return one.allowance.account.lower() in expected

    in_order = sorted(installations, key=is_expected, reverse=True)
    for one in in_order[:_MAX_LISTED]:
        remedy = (
            f"If it is yours, add {one.allowance.account_id} to `accounts` in the server file, and restart. "
            "A stranger's needs nothing, nor does a company's that only lets its team be read for the CLA."
        )
        said = "the App is installed there, but this server does not work for that account"
        status: Status = "problem" if is_expected(one) else "warning"
        yield Finding("installation", one.allowance.account, status, said, remedy)
    if rest := len(in_order[_MAX_LISTED:]):
        remedy = "To see one, pass --repo OWNER/NAME."
        yield Finding("installation", "", "warning", f"{rest:,} more installations are not served", remedy)


async def signing(
    config: ServerConfig,
    settings: Settings,
    agreements: Mapping[str, Agreement],
    app: AppProfile,
    in_use: Mapping[str, AgreementUse],
) -> list[Finding]:
    """Check that outsiders can sign each agreement that is in use."""
    found = []
    public = None
    if in_use and settings.offers_sign_in:
        public = await inspection.is_public(settings.api_url, app.slug)
    make_public = f"Make the App public at {app.settings_url(settings.web_url)}/advanced."
    for name, use in sorted(in_use.items()):
        agreement = agreements[name]
        by_comment = agreement.by_comment and use.command_is_open
        why = "the rules keep `/cla` from them" if agreement.by_comment else "it has a required field"
        shut_out = [] if by_comment else [f"nobody outside can sign it, as {why}"]
        if any(company.managers for company in config.agreements[name].companies.values()):
            shut_out.append("no outside manager can keep a company's list")
        # Even a private repository's members need one of the two ways.
        no_way = not (by_comment or settings.offers_sign_in)
        status: Status = "problem" if no_way or (shut_out and use.in_public) else "warning"
        effect = ", and ".join(shut_out) or "outsiders get a 404 from its page, and must comment `/cla sign`"
        if not settings.offers_sign_in and shut_out:
            remedy = "Set up sign-in, with a public App; see docs/operating/setup.md."
            found.append(Finding("cla", name, status, f"sign-in is off, so {effect}", remedy))
        elif not settings.offers_sign_in:
            found.append(Finding("cla", name, "ok", "anyone can sign it by comment"))
        elif public:
            found.append(Finding("cla", name, "ok", "anyone can sign in and sign it"))
        elif public is None:
            said = f"GitHub does not say whether the App is public; if not, {effect}"
            found.append(Finding("cla", name, "warning", said, make_public))
        else:
            said = f"the App is private and signs in only its owner's members, so {effect}"
            found.append(Finding("cla", name, status, said, make_public))
    return found

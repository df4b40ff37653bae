"""Matching imported logins to accounts."""

from bot.github.accounts import LOGINS_A_QUERY, profiles
from bot.github.errors import Gone
from bot.service.context import Service
from bot.store import claims, repos

# 720 queries an hour, of an installation's 5,000.
PACE_SECONDS = 5.0


async def bind_logins(service: Service) -> float | None:
    """One batch. Gives the wait before the next."""
    if not (logins := await service.db.run(claims.next_logins, LOGINS_A_QUERY)):
        return None
    for installation in sorted({repo.installation for repo in await service.db.run(repos.active)}):
        try:
            found = await profiles(service.app.client(installation), logins)
        except Gone:
            continue
        holders = {
            login: (one.account.id, one.created_at) if one and not one.is_organisation else None
            for login, one in found.items()
        }
        await service.db.run(claims.settle, holders)
        return PACE_SECONDS if len(logins) == LOGINS_A_QUERY else None
    return None

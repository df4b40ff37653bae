"""The operator's agreements, as one repository's decisions see them."""

from dataclasses import replace

from bot.model.cla import Agreement
from bot.service.context import Service


def offered(service: Service, repo: str) -> tuple[Agreement, ...]:
    return tuple(
        replace(one, on_page=service.settings.offers_sign_in)
        for one in service.agreements.values()
        if service.config.allows_agreement(one.id, repo)
    )

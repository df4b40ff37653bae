"""Rebuilds a repository's last valid rules from the database, for work that must not wait for GitHub."""

import msgspec

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.schema import Rules
from bot.model.problems import InvalidFile


def rebuild(good_rules: str) -> Rules | None:
    """Build the rules from `KnownRepo.good_rules`. None if this release refuses them."""
    try:
        return build_rules(msgspec.json.decode(good_rules, type=RuleFiles), stored=True)
    except InvalidFile:
        return None

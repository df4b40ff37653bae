"""The REST API. Importing a module here adds its routes to the table."""

from bot.demo.github.rest import (
    actions,
    app_settings,
    apps,
    branch_rules,
    checks,
    comments,
    commit_pulls,
    issues,
    labels,
    people,
    pulls,
    repos,
    reviews,
    statuses,
)
from bot.demo.github.rest.routing import dispatch

__all__ = [
    "actions",
    "app_settings",
    "apps",
    "branch_rules",
    "checks",
    "comments",
    "commit_pulls",
    "dispatch",
    "issues",
    "labels",
    "people",
    "pulls",
    "repos",
    "reviews",
    "statuses",
]

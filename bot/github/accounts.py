"""Finds accounts and teams by name, and the accounts behind commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.github import parsing
from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import Gone, Refused, Unavailable
from bot.github.paging import Json, PageSize, next_cursor, nodes
from bot.model.people import Account
from bot.model.pulls import Commit

LOGINS_A_QUERY = 100
_AUTHORS = (
    "{ ... on Commit { oid authors(first: 100, after: $after) "
    "{ totalCount pageInfo { hasNextPage endCursor } nodes { name email user { databaseId login } } } } }"
)


@dataclass(frozen=True)
class AccountProfile:
    account: Account
    created_at: datetime
    is_organisation: bool = False


async def profile(client: Client, login: str) -> AccountProfile | None:
    if (found := await client.find("users/{login}", {"login": login})) is None:
        return None
    created = datetime.fromisoformat(found["created_at"])
    return AccountProfile(Account(found["id"], found["login"]), created, found["type"] == "Organization")


async def profiles(client: Client, logins: Sequence[str]) -> dict[str, AccountProfile | None]:
    """Look up accounts by login, with None for a login that nobody has.

    It asks for `repositoryOwner`, which answers null for such a login, where `user` would fail the query.
    """
    found = {login: await profile(client, login) for login in logins if login.endswith("[bot]")}
    if names := {f"l{index}": login for index, login in enumerate(logins) if login not in found}:
        declared = ", ".join(f"${alias}: String!" for alias in names)
        user = "{ login ... on User { databaseId createdAt } }"
        fields = " ".join(f"{alias}: repositoryOwner(login: ${alias}) {user}" for alias in names)
        try:
            data = await client.query(f"query({declared}) {{ {fields} }}", **names)
        except Gone:
            # GitHub does not promise that null, and one free login must not block the rest.
            return {login: await profile(client, login) for login in logins}
        for alias, login in names.items():
            account = parsing.account(data[alias])
            found[login] = (
                AccountProfile(account, datetime.fromisoformat(data[alias]["createdAt"])) if account else None
            )
    return found


async def team_exists(client: Client, team: str) -> bool:
    org, _, slug = team.partition("/")
    try:
        await client.getitem("orgs/{org}/teams/{slug}/members?per_page=1", {"org": org, "slug": slug})
    except Refused:
        return False
    return True


async def _author_pages(client: Client, repo: str, commits: Sequence[str], after: str | None) -> list[Json]:
    ids = {f"c{index}": commit for index, commit in enumerate(commits)}
    declared = "$owner: String!, $repo: String!, $after: String, " + ", ".join(
        f"${a}: GitObjectID!" for a in ids
    )
    fields = " ".join(f"{alias}: object(oid: ${alias}) {_AUTHORS}" for alias in ids)
    text = f"query({declared}) {{ repository(owner: $owner, name: $repo) {{ {fields} }} }}"
    data = (await client.query(text, **repo_parts(repo), after=after, **ids))["repository"] or {}
    if not all(data.get(alias) for alias in ids):
        raise Unavailable("GitHub does not show all of the commits yet")
    return [data[alias] for alias in ids]


async def commits_with_authors(client: Client, repo: str, ids: Sequence[str]) -> tuple[Commit, ...]:
    listed: list[Json] = []
    page_size = PageSize()

    async def next_commits(size: int) -> list[Json]:
        # Half a page, since each commit brings a page of authors.
        return await _author_pages(client, repo, ids[len(listed) : len(listed) + size // 2], None)

    while len(listed) < len(ids):
        for commit in await page_size.fit(next_commits):
            page = commit["authors"]
            while after := next_cursor(page):
                [more] = await _author_pages(client, repo, [commit["oid"]], after)
                page = more["authors"]
                commit["authors"]["nodes"] += nodes(page)
            listed.append({"commit": commit})
    if (commits := parsing.commits(listed, len(ids))) is None:
        raise Unavailable("GitHub left out some of a commit's authors")
    return commits

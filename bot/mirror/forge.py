"""Opens or updates a pull request on GitHub, GitHub Enterprise Server or Gitea, with a side's token."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

from bot.git import Remote
from bot.mirror.errors import MirrorError
from bot.mirror.http import HttpFailure, send_json
from bot.model.mirror import Proposal, Refusal

_PAGE = 50
_MAX_PAGES = 100


def _endpoints(url: str) -> list[str]:
    """Return where each kind of forge would list the repository's pull requests."""
    parts = urlsplit(url)
    *folders, owner, name = ["", *parts.path.rstrip("/").removesuffix(".git").split("/")]
    root = "/".join([f"{parts.scheme}://{parts.netloc}", *filter(None, folders)])
    is_cloud = parts.netloc.lower() == "github.com" or parts.netloc.lower().endswith(".ghe.com")
    apis = [f"https://api.{parts.netloc}"] if is_cloud else [f"{root}/api/v3", f"{root}/api/v1"]
    return [f"{api}/repos/{owner}/{name}/pulls" for api in apis]


def _open_pulls(endpoint: str, headers: dict[str, str], proposal: Proposal) -> Iterator[Any]:
    # GitHub filters by `head`, while Gitea lists them all.
    head = f"{endpoint.split('/')[-3]}:{proposal.branch}"
    query = {"limit": _PAGE} if "/api/v1/" in endpoint else {"head": head}
    for page in range(1, _MAX_PAGES + 1):
        pulls = send_json("GET", f"{endpoint}?{urlencode({'state': 'open', 'page': page, **query})}", headers)
        if not pulls:
            return
        yield from pulls


def _is_for(pull: Any, proposal: Proposal) -> bool:
    head, base = pull["head"], pull["base"]
    # A fork can have a branch of the same name.
    same_repository = (head["repo"] or {}).get("id") == base["repo"]["id"]
    return same_repository and (head["ref"], base["ref"]) == (proposal.branch, proposal.base)


def _show(endpoint: str, headers: dict[str, str], proposal: Proposal) -> str:
    words = {"title": proposal.title, "body": proposal.body}
    pulls = _open_pulls(endpoint, headers, proposal)
    if pull := next((pull for pull in pulls if _is_for(pull, proposal)), None):
        send_json("PATCH", f"{endpoint}/{int(pull['number'])}", headers, words)
    else:
        pull = send_json("POST", endpoint, headers, {"head": proposal.branch, "base": proposal.base, **words})
    return str(pull["html_url"])


def show_pull_request(remote: Remote, proposal: Proposal) -> str:
    """Make the proposal's branch have one open pull request with its words, and return that one's URL."""
    problems = []
    for endpoint in _endpoints(remote.url):
        try:
            return _show(endpoint, {"Authorization": f"token {remote.token}"}, proposal)
        except HttpFailure as failure:
            problems.append(str(failure))
            if failure.status != 404:
                break
        except (KeyError, TypeError, ValueError):
            problems.append(f"{endpoint} did not answer as GitHub or Gitea would")
    raise MirrorError(
        Refusal.REJECTED,
        f"{proposal.branch} is pushed, but its pull request could not be opened: {problems[-1]}; "
        "the token needs the right to write pull requests",
    )

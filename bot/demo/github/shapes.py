"""Renders records as the JSON of REST replies and webhooks."""

import base64
from typing import Any
from urllib.parse import quote

from bot.demo.github.errors import Json
from bot.demo.github.objects import Commit, Signature
from bot.demo.github.records import (
    Account,
    App,
    CheckRun,
    CheckSuite,
    Comment,
    Installation,
    Issue,
    Label,
    Pull,
    Reaction,
    Repo,
    Review,
    ReviewComment,
    Status,
    Team,
)
from bot.demo.github.world import World, iso

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")
_GHOST = Account(10137, "ghost", "User", 0)
_USER_LINKS = {
    "events": "events{/privacy}", "followers": "followers", "following": "following{/other_user}",
    "gists": "gists{/gist_id}", "organizations": "orgs", "received_events": "received_events",
    "repos": "repos", "starred": "starred{/owner}{/repo}", "subscriptions": "subscriptions",
}  # fmt: skip
_REPO_LINKS = {
    "archive": "{archive_format}{/ref}", "assignees": "assignees{/user}", "blobs": "git/blobs{/sha}",
    "branches": "branches{/branch}", "collaborators": "collaborators{/collaborator}",
    "comments": "comments{/number}", "commits": "commits{/sha}", "compare": "compare/{base}...{head}",
    "contents": "contents/{+path}", "contributors": "contributors", "deployments": "deployments",
    "downloads": "downloads", "events": "events", "forks": "forks", "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}", "git_tags": "git/tags{/sha}", "hooks": "hooks",
    "issue_comment": "issues/comments{/number}", "issue_events": "issues/events{/number}",
    "issues": "issues{/number}", "keys": "keys{/key_id}", "labels": "labels{/name}", "languages": "languages",
    "merges": "merges", "milestones": "milestones{/number}", "notifications": "notifications{?since,all}",
    "pulls": "pulls{/number}", "releases": "releases{/id}", "stargazers": "stargazers",
    "statuses": "statuses/{sha}", "subscribers": "subscribers", "subscription": "subscription",
    "tags": "tags", "teams": "teams", "trees": "git/trees{/sha}",
}  # fmt: skip
_REPO_COUNTS = (
    "forks", "forks_count", "size", "stargazers_count", "watchers", "watchers_count", "network_count",
    "subscribers_count",
)  # fmt: skip
_REPO_CONSTANTS: Json = {
    **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
    **dict.fromkeys(("has_projects", "has_downloads"), True),
    **dict.fromkeys(("has_wiki", "has_pages", "has_discussions", "disabled"), False),
    **dict.fromkeys(_REPO_COUNTS, 0),
}


def node_id(prefix: str, key: int | str) -> str:
    return f"{prefix}_{base64.urlsafe_b64encode(str(key).encode()).decode().rstrip('=')}"


def _page(issue: Issue) -> str:
    return f"{issue.repo.url}/{'pull' if isinstance(issue, Pull) else 'issues'}/{issue.number}"


class Shapes:
    def __init__(self, world: World) -> None:
        self._world = world

    def api(self, repo: Repo) -> str:
        return f"{self._world.api_url}/repos/{repo.full_name}"

    def user(self, account: Account) -> Json:
        account = _GHOST if account.deleted else account
        url = f"{self._world.api_url}/users/{quote(account.login)}"
        return {
            "login": account.login, "id": account.id, "node_id": node_id("U", account.id),
            "type": account.type, "site_admin": False, "gravatar_id": "", "url": url,
            "html_url": f"{self._world.url}/{quote(account.login)}",
            "avatar_url": f"{self._world.url}/avatars/u/{account.id}",
        } | {f"{name}_url": f"{url}/{path}" for name, path in _USER_LINKS.items()}  # fmt: skip

    def organization(self, org: Account) -> Json:
        url, user = f"{self._world.api_url}/orgs/{org.login}", self.user(org)
        links = ("repos", "events", "hooks", "issues", "members", "public_members")
        basics = {key: user[key] for key in ("login", "id", "node_id", "avatar_url")}
        return basics | {"url": url, "description": None} | {f"{name}_url": f"{url}/{name}" for name in links}

    def team(self, team: Team) -> Json:
        url = f"{self._world.api_url}/orgs/{team.org.login}/teams/{team.slug}"
        return {
            "id": team.id, "node_id": node_id("T", team.id), "name": team.slug, "slug": team.slug,
            "description": None, "privacy": "closed", "permission": "pull", "parent": None,
            "type": "organization", "url": url, "members_url": f"{url}/members{{/member}}",
            "repositories_url": f"{url}/repos",
            "html_url": f"{self._world.url}/orgs/{team.org.login}/teams/{team.slug}",
        }  # fmt: skip

    def app(self, app: App) -> Json:
        page, created = f"{self._world.url}/apps/{app.slug}", iso(app.bot.created_at)
        return {
            "id": app.id, "node_id": node_id("A", app.id), "client_id": app.client_id, "slug": app.slug,
            "name": app.slug, "owner": self.user(app.owner), "description": None, "external_url": page,
            "html_url": page, "created_at": created, "updated_at": created,
            "permissions": dict(app.permissions), "events": list(app.events),
        }  # fmt: skip

    def installation(self, installation: Installation) -> Json:
        app, account, api = installation.app, installation.account, self._world.api_url
        return {
            "id": installation.id, "app_id": app.id, "app_slug": app.slug, "account": self.user(account),
            "target_id": account.id, "target_type": account.type, "single_file_name": None,
            "repository_selection": "all" if installation.repos is None else "selected",
            "access_tokens_url": f"{api}/app/installations/{installation.id}/access_tokens",
            "repositories_url": f"{api}/installation/repositories",
            "html_url": f"{self._world.url}/settings/installations/{installation.id}",
            "permissions": dict(installation.permissions), "events": list(app.events),
            "created_at": iso(installation.created_at), "updated_at": iso(installation.created_at),
            "suspended_at": iso(installation.suspended_at), "suspended_by": None,
        }  # fmt: skip

    def repo_name(self, repo: Repo) -> Json:
        return {
            "id": repo.id, "node_id": node_id("R", repo.id), "name": repo.name,
            "full_name": repo.full_name, "private": repo.private,
        }  # fmt: skip

    def repo(self, repo: Repo) -> Json:
        url, created = self.api(repo), iso(repo.created_at)
        opened = sum(thread.open for thread in repo.threads)
        return self.repo_name(repo) | _REPO_CONSTANTS | {
            "owner": self.user(repo.owner), "fork": bool(repo.parent), "url": url, "html_url": repo.url,
            "clone_url": repo.clone_url, "git_url": repo.clone_url, "ssh_url": repo.clone_url,
            "svn_url": repo.url, "default_branch": repo.default_branch, "archived": repo.archived,
            "visibility": "private" if repo.private else "public", "topics": [], "open_issues": opened,
            "open_issues_count": opened, "created_at": created, "updated_at": created, "pushed_at": created,
            "has_issues": repo.has_issues,
        } | {f"{name}_url": f"{url}/{path}" for name, path in _REPO_LINKS.items()}  # fmt: skip

    def label(self, repo: Repo, label: Label) -> Json:
        return {
            "id": label.id, "node_id": node_id("LA", label.id), "name": label.name, "color": label.color,
            "description": label.description, "default": False,
            "archived_at": iso(label.archived_at), "archived_by": None,
            "url": f"{self.api(repo)}/labels/{quote(label.name, safe='')}",
        }  # fmt: skip

    def _thread(self, pull: Issue) -> Json:
        """Render the fields that a pull request shares with its issue."""
        assignees = [self.user(account) for account in pull.assignees]
        node = node_id("PR" if isinstance(pull, Pull) else "I", pull.id)
        return {
            "id": pull.id, "node_id": node, "number": pull.number, "title": pull.title,
            "body": pull.body, "user": self.user(pull.author), "state": "open" if pull.open else "closed",
            "locked": False, "active_lock_reason": None, "milestone": None,
            "labels": [self.label(pull.repo, label) for label in pull.labels],
            "assignee": assignees[0] if assignees else None, "assignees": assignees,
            "created_at": iso(pull.created_at), "updated_at": iso(pull.updated_at),
            "closed_at": iso(pull.closed_at), "html_url": _page(pull),
            "comments_url": f"{self.api(pull.repo)}/issues/{pull.number}/comments",
            "author_association": self._world.association(pull.repo, pull.author),
        }  # fmt: skip

    def _pull_links(self, pull: Pull) -> Json:
        page = f"{pull.repo.url}/pull/{pull.number}"
        return {
            "url": f"{self.api(pull.repo)}/pulls/{pull.number}", "html_url": page, "diff_url": f"{page}.diff",
            "patch_url": f"{page}.patch", "merged_at": iso(pull.closed_at) if pull.merge_commit else None,
        }  # fmt: skip

    def issue(self, issue: Issue) -> Json:
        url = f"{self.api(issue.repo)}/issues/{issue.number}"
        shape = self._thread(issue) | {
            "url": url, "repository_url": self.api(issue.repo), "labels_url": f"{url}/labels{{/name}}",
            "events_url": f"{url}/events", "comments": len(issue.comments),
            "reactions": _reaction_totals(url, []),
        }  # fmt: skip
        if isinstance(issue, Pull):
            shape |= {"draft": issue.draft, "pull_request": self._pull_links(issue)}
        return shape

    def _side(self, repo: Repo, ref: str, sha: str) -> Json:
        return {
            "label": f"{repo.owner.login}:{ref}", "ref": ref, "sha": sha, "user": self.user(repo.owner),
            "repo": None if repo.deleted else self.repo(repo),
        }  # fmt: skip

    def listed_pull(self, pull: Pull) -> Json:
        api, shape = self.api(pull.repo), self._thread(pull) | self._pull_links(pull)
        links = {
            "issue": f"{api}/issues/{pull.number}", "comments": shape["comments_url"],
            "commits": f"{shape['url']}/commits", "review_comments": f"{shape['url']}/comments",
            "review_comment": f"{api}/pulls/comments{{/number}}", "html": shape["html_url"],
            "statuses": f"{api}/statuses/{pull.change.head}",
        }  # fmt: skip
        return shape | {f"{name}_url": url for name, url in links.items()} | {
            "_links": {name: {"href": url} for name, url in (links | {"self": shape["url"]}).items()},
            "base": self._side(pull.repo, pull.base_ref, pull.change.base),
            "head": self._side(pull.head_repo, pull.head_ref, pull.change.head),
            "requested_reviewers": [self.user(each) for each in pull.requested if isinstance(each, Account)],
            "requested_teams": [self.team(each) for each in pull.requested if isinstance(each, Team)],
            "merge_commit_sha": pull.merge_commit, "auto_merge": None, "draft": pull.draft,
        }  # fmt: skip

    def pull(self, pull: Pull) -> Json:
        files = pull.change.files
        return self.listed_pull(pull) | {
            "merged": bool(pull.merge_commit), "merged_by": pull.merged_by and self.user(pull.merged_by),
            "mergeable": None, "mergeable_state": "unknown",
            "maintainer_can_modify": pull.maintainer_can_modify and pull.head_repo is not pull.repo,
            "comments": len(pull.comments), "review_comments": 0, "commits": len(pull.change.commits),
            "additions": sum(file.additions for file in files),
            "deletions": sum(file.deletions for file in files), "changed_files": len(files),
        }  # fmt: skip

    def comment(self, pull: Issue, comment: Comment) -> Json:
        url = f"{self.api(pull.repo)}/issues/comments/{comment.id}"
        app = next((app for app in self._world.apps if app.bot is comment.author), None)
        return {
            "id": comment.id, "node_id": node_id("IC", comment.id), "url": url, "body": comment.body,
            "html_url": f"{_page(pull)}#issuecomment-{comment.id}",
            "issue_url": f"{self.api(pull.repo)}/issues/{pull.number}", "user": self.user(comment.author),
            "created_at": iso(comment.created_at), "updated_at": iso(comment.edited_at or comment.created_at),
            "author_association": self._world.association(pull.repo, comment.author),
            "performed_via_github_app": app and self.app(app),
            "reactions": _reaction_totals(url, comment.reactions),
        }  # fmt: skip

    def reaction(self, reaction: Reaction) -> Json:
        return {
            "id": reaction.id, "node_id": node_id("REA", reaction.id), "user": self.user(reaction.user),
            "content": reaction.content, "created_at": iso(reaction.created_at),
        }  # fmt: skip

    def review(self, pull: Pull, review: Review) -> Json:
        page = f"{pull.repo.url}/pull/{pull.number}#pullrequestreview-{review.id}"
        url = f"{self.api(pull.repo)}/pulls/{pull.number}"
        return {
            "id": review.id, "node_id": node_id("PRR", review.id), "user": self.user(review.author),
            "body": review.body, "state": review.state, "commit_id": review.commit, "html_url": page,
            "pull_request_url": url, "submitted_at": iso(review.created_at),
            "_links": {"html": {"href": page}, "pull_request": {"href": url}},
            "author_association": self._world.association(pull.repo, review.author),
        }  # fmt: skip

    def review_comment(self, pull: Pull, review: Review, comment: ReviewComment) -> Json:
        """Render a comment on the diff, always at the first line of its file."""
        api, page = self.api(pull.repo), f"{_page(pull)}#discussion_r{comment.id}"
        url, pull_url = f"{api}/pulls/comments/{comment.id}", f"{api}/pulls/{pull.number}"
        return {
            "id": comment.id, "node_id": node_id("PRRC", comment.id), "url": url, "html_url": page,
            "pull_request_url": pull_url, "pull_request_review_id": review.id,
            "user": self.user(comment.author), "body": comment.body, "path": comment.path, "diff_hunk": "",
            "commit_id": review.commit, "original_commit_id": review.commit, "side": "RIGHT",
            **dict.fromkeys(("line", "original_line", "position", "original_position"), 1),
            **dict.fromkeys(("start_line", "original_start_line", "start_side")),
            "created_at": iso(comment.created_at), "updated_at": iso(comment.edited_at or comment.created_at),
            "_links": {"self": {"href": url}, "html": {"href": page}, "pull_request": {"href": pull_url}},
            "author_association": self._world.association(pull.repo, comment.author),
            "reactions": _reaction_totals(url, comment.reactions),
        }  # fmt: skip

    def commit(self, repo: Repo, commit: Commit) -> Json:
        api = self.api(repo)

        def link(oid: str) -> Json:
            return {"sha": oid, "url": f"{api}/commits/{oid}", "html_url": f"{repo.url}/commit/{oid}"}

        def account(who: Signature) -> Json | None:
            found = self._world.account_by_email(who.email)
            return self.user(found) if found else None

        unsigned: Json = dict.fromkeys(("signature", "payload", "verified_at"))
        return link(commit.oid) | {
            "node_id": node_id("C", f"{repo.id}:{commit.oid}"),
            "comments_url": f"{api}/commits/{commit.oid}/comments",
            "author": account(commit.author), "committer": account(commit.committer),
            "parents": [link(parent) for parent in commit.parents],
            "commit": {
                "author": _signature(commit.author), "committer": _signature(commit.committer),
                "message": commit.message, "comment_count": 0, "url": f"{api}/git/commits/{commit.oid}",
                "tree": {"sha": commit.tree, "url": f"{api}/git/trees/{commit.tree}"},
                "verification": unsigned | {"verified": False, "reason": "unsigned"},
            },
        }  # fmt: skip

    def short_commit(self, commit: Commit) -> Json:
        return {
            "id": commit.oid, "tree_id": commit.tree, "message": commit.message,
            "timestamp": iso(commit.committer.time),
            "author": {"name": commit.author.name, "email": commit.author.email},
            "committer": {"name": commit.committer.name, "email": commit.committer.email},
        }  # fmt: skip

    def _pulls_at(self, repo: Repo, commit: str) -> list[Json]:
        """List the open pull requests at a commit. Like GitHub, leave out those from forks."""
        brief = {"id": repo.id, "url": self.api(repo), "name": repo.name}
        return [
            {
                "id": pull.id, "number": pull.number, "url": f"{self.api(repo)}/pulls/{pull.number}",
                "head": {"ref": pull.head_ref, "sha": commit, "repo": brief},
                "base": {"ref": pull.base_ref, "sha": pull.change.base, "repo": brief},
            }
            for pull in repo.pulls.values()
            if pull.open and pull.head_repo is repo and pull.change.head == commit
        ]  # fmt: skip

    def suite(self, repo: Repo, suite: CheckSuite) -> Json:
        url, commit = f"{self.api(repo)}/check-suites/{suite.id}", suite.commit
        return {
            "id": suite.id, "node_id": node_id("CS", suite.id), "url": url, "head_branch": suite.branch,
            "head_sha": commit.oid, "status": suite.status, "conclusion": suite.conclusion,
            "before": next(iter(commit.parents), None), "after": commit.oid, "app": self.app(suite.app),
            "pull_requests": self._pulls_at(repo, commit.oid), "head_commit": self.short_commit(commit),
            "created_at": iso(suite.created_at), "updated_at": iso(suite.created_at),
            "latest_check_runs_count": len(suite.latest), "check_runs_url": f"{url}/check-runs",
        }  # fmt: skip

    def check_run(self, repo: Repo, suite: CheckSuite, run: CheckRun) -> Json:
        url = f"{self.api(repo)}/check-runs/{run.id}"
        return {
            "id": run.id, "node_id": node_id("CR", run.id), "name": run.name, "head_sha": suite.commit.oid,
            "url": url, "html_url": f"{repo.url}/runs/{run.id}", "external_id": run.external_id,
            "details_url": run.details_url or f"{self._world.url}/apps/{suite.app.slug}",
            "status": run.status, "conclusion": run.conclusion, "started_at": run.started_at,
            "completed_at": run.completed_at, "check_suite": {"id": suite.id}, "app": self.app(suite.app),
            "pull_requests": self._pulls_at(repo, suite.commit.oid),
            "output": {
                "title": run.title, "summary": run.summary, "text": run.text,
                "annotations_count": len(run.annotations), "annotations_url": f"{url}/annotations",
            },
        }  # fmt: skip

    def status(self, repo: Repo, commit: str, status: Status) -> Json:
        creator = self.user(status.creator)
        return {
            "id": status.id, "node_id": node_id("SC", status.id),
            "url": f"{self.api(repo)}/statuses/{commit}",
            "state": status.state, "context": status.context, "description": status.description,
            "target_url": status.target_url, "creator": creator, "avatar_url": creator["avatar_url"],
            "created_at": iso(status.created_at), "updated_at": iso(status.created_at),
        }  # fmt: skip


def _signature(who: Signature) -> Json:
    return {"name": who.name, "email": who.email, "date": iso(who.time)}


def _reaction_totals(url: str, reactions: list[Reaction]) -> dict[str, Any]:
    counts = {content: sum(each.content == content for each in reactions) for content in REACTIONS}
    return {"url": f"{url}/reactions", "total_count": len(reactions), **counts}

"""A GitHub with very many pull requests, all copies of a recorded one.

The local GitHub runs git and a GraphQL engine for each call, so under load it would be what is measured.
This one keeps each pull request's labels, comments and checks, and knows only the calls that these need.
"""

import asyncio
import hashlib
import itertools
import time
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec
from aiohttp import web

from benchmarks.server.recording import RULES
from tests.support.endpoints import answering

PAGE = 100


@dataclass
class Pull:
    head: str
    files: int
    labels: list = field(default_factory=list)
    comments: dict = field(default_factory=dict)
    checks: dict = field(default_factory=dict)
    labelled_at: float | None = None
    snapshots: int = 0

    def path(self, index):
        """No two pull requests share a file, so that no cache of paths is flattered."""
        return f"core/{self.head[:8]}_{index}.py"


@dataclass
class Repo:
    id: int
    name: str
    installation: int
    pulls: dict = field(default_factory=dict)


def _page(nodes, after=None):
    more = {
        "hasNextPage": after is not None,
        "endCursor": after,
        "hasPreviousPage": False,
        "startCursor": None,
    }
    return {"pageInfo": more, "nodes": nodes, "totalCount": len(nodes), "pageCount": len(nodes)}


class Crowd:
    def __init__(self, recording, installations=1, repos_each=1, delay=0.0, rules=RULES):
        self.recording, self.delay, self.rules = recording, delay, "version: 1\n" + rules
        self._ids = itertools.count(1)
        self.repos = [
            Repo(next(self._ids), f"org{installation}/repo{index}", installation)
            for installation in range(1, installations + 1)
            for index in range(repos_each)
        ]
        self._by_name = {repo.name: repo for repo in self.repos}
        self._by_head, self._by_part = {}, {}
        self.calls = Counter()
        self.unknown = []
        self.last_call_at = time.monotonic()

    def open(self, repo, files=10):
        number = len(repo.pulls) + 1
        head = hashlib.sha1(f"{repo.id}#{number}".encode()).hexdigest()
        repo.pulls[number] = self._by_head[head] = Pull(head, files)
        return number

    def webhook(self, repo, number, action="opened"):
        recorded = self.recording.webhook
        pull = recorded["pull_request"]
        head = pull["head"] | {"sha": repo.pulls[number].head}
        return recorded | {
            "action": action,
            "number": number,
            "pull_request": pull | {"number": number, "head": head},
            "repository": recorded["repository"] | {"id": repo.id, "full_name": repo.name},
            "installation": recorded["installation"] | {"id": repo.installation},
        }

    def _snapshot(self, pull, number):
        recording = self.recording
        recorded = recording.repository["pullRequest"]
        [commit], [file, *_] = recorded["commits"]["nodes"], recorded["files"]["nodes"]
        check = recording.rollup["contexts"]["nodes"][0]
        checks = [check | one | {"databaseId": id} for id, one in pull.checks.items()]
        comments = [
            recording.comment | {"id": f"IC_{id}", "fullDatabaseId": str(id), "body": body}
            for id, body in pull.comments.items()
        ]
        rollup = {"contexts": _page(checks)} if checks else None
        pull.snapshots += 1
        return recorded | {
            "number": number,
            "headRefOid": pull.head,
            "labels": _page([{"name": name} for name in pull.labels]),
            "changedFiles": pull.files,
            "files": _page([file | {"path": pull.path(n)} for n in range(min(pull.files, PAGE))]),
            "tip": {"nodes": [{"commit": {"oid": pull.head, "statusCheckRollup": rollup}}]},
            "commits": recorded["commits"] | {"nodes": [{"commit": commit["commit"] | {"oid": pull.head}}]},
            "timelineItems": _page(comments),
        }

    def _open_pulls(self, repo, start):
        updated = self.recording.repository["pullRequest"]["updatedAt"]
        listed = itertools.islice(repo.pulls.items(), start, start + PAGE)
        alike = {"updatedAt": updated, "mergeable": "MERGEABLE"}
        nodes = [alike | {"number": number, "headRefOid": pull.head} for number, pull in listed]
        return _page(nodes, str(start + PAGE) if start + PAGE < len(repo.pulls) else None)

    def _blob(self, expression):
        if ":" not in expression:
            return {}
        texts = {".github/pullwright.yaml": self.rules, ".github/CODEOWNERS": "/core/ @maintainer\n"}
        text = texts.get(expression.partition(":")[2])
        return text and {"oid": "0" * 40, "text": text, "byteSize": len(text), "isTruncated": False}

    def _graphql(self, _request, body):
        query, variables = body["query"], body["variables"]
        repo = self._by_name[f"{variables['owner']}/{variables['repo']}"]
        found = {key: value for key, value in self.recording.repository.items() if key != "pullRequest"}
        found |= {"databaseId": repo.id, "nameWithOwner": repo.name}
        if "number" in variables:
            found["pullRequest"] = self._snapshot(repo.pulls[variables["number"]], variables["number"])
        elif "pullRequests(" in query:
            found["pullRequests"] = self._open_pulls(repo, int(variables.get("after") or 0))
        elif "e0" in variables:
            found = {name: self._blob(value) for name, value in variables.items() if name.startswith("e")}
        return {"data": {"repository": found}}

    def _pull(self, request):
        at = request.match_info
        return self._by_name[f"{at['owner']}/{at['repo']}"].pulls[int(at["number"])]

    def _files(self, request, _body):
        pull = self._pull(request)
        total, page = pull.files, int(request.query.get("page", 1))
        numbers = range((page - 1) * PAGE, min(total, page * PAGE))
        files = [{"filename": pull.path(n), "additions": 4, "deletions": 0} for n in numbers]
        following = {"Link": f'<{request.url.update_query(page=page + 1)}>; rel="next"'}
        return web.json_response(files, headers=following if page * PAGE < total else {})

    def _add_labels(self, request, body):
        pull = self._pull(request)
        pull.labels += body["labels"]
        if pull.labelled_at is None and any(name.startswith("size:") for name in body["labels"]):
            pull.labelled_at = time.monotonic()
        return [{"name": name} for name in pull.labels]

    def _put_comment(self, request, body):
        id = int(request.match_info.get("id") or next(self._ids))
        pull = self._by_part[id] = self._by_part.get(id) or self._pull(request)
        pull.comments[id] = body["body"]
        return {"id": id, "node_id": f"IC_{id}"}

    def _put_check(self, request, body):
        id = int(request.match_info.get("id") or next(self._ids))
        pull = self._by_part[id] = self._by_part.get(id) or self._by_head[body["head_sha"]]
        pull.checks[id] = {
            "name": body["name"],
            "status": body["status"].upper(),
            "conclusion": body.get("conclusion", "").upper() or None,
            "externalId": body["external_id"],
        }
        return {"id": id, "external_id": body["external_id"]}

    def _token(self, request, _body):
        expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return {"token": f"ghs_{request.match_info['id']}", "expires_at": expires}

    def _installations(self, _request, _body):
        return [self.recording.installation | {"id": id} for id in {repo.installation for repo in self.repos}]

    def _installation(self, request, _body):
        return self.recording.installation | {"id": int(request.match_info["id"])}

    def _repositories(self, request, _body):
        installation = int(request.headers["Authorization"].rpartition("_")[2])
        listed = [
            self.recording.listed_repo | {"id": repo.id, "full_name": repo.name}
            for repo in self.repos
            if repo.installation == installation
        ]
        return {"total_count": len(listed), "repositories": listed}

    def _refuse(self, request, _body):
        self.unknown.append(f"{request.method} {request.path}")
        return web.json_response({"message": "Not Found"}, status=404)

    def _route(self, method, path, answer):
        async def handle(request):
            """The call takes effect as its answer leaves."""
            body = await request.read()
            await asyncio.sleep(self.delay)
            self.calls[method, path] += 1
            self.last_call_at = time.monotonic()
            reply = answer(request, msgspec.json.decode(body) if body else None)
            if isinstance(reply, web.Response):
                return reply
            return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

        return web.route(method, path, handle)

    @asynccontextmanager
    async def serving(self):
        """Yields the API's address. A call that it does not know spoils the measurement."""
        repo, recording = "/repos/{owner}/{repo}", self.recording
        table = [
            ("POST", "/graphql", self._graphql),
            ("GET", "/app", lambda *_: recording.app),
            ("GET", "/app/hook/deliveries", lambda *_: []),
            ("GET", "/app/installations", self._installations),
            ("GET", "/app/installations/{id}", self._installation),
            ("POST", "/app/installations/{id}/access_tokens", self._token),
            ("GET", "/installation/repositories", self._repositories),
            ("GET", repo + "/labels", lambda *_: recording.labels),
            ("POST", repo + "/labels", lambda _, body: body),
            ("GET", repo + "/collaborators/{login}/permission", lambda *_: recording.permission),
            ("GET", repo + "/pulls/{number}/files", self._files),
            ("POST", repo + "/issues/{number}/labels", self._add_labels),
            ("POST", repo + "/issues/{number}/comments", self._put_comment),
            ("PATCH", repo + "/issues/comments/{id}", self._put_comment),
            ("POST", repo + "/check-runs", self._put_check),
            ("PATCH", repo + "/check-runs/{id}", self._put_check),
            ("*", "/{path:.*}", self._refuse),
        ]
        async with answering(self._route(*row) for row in table) as url:
            yield url
        assert not self.unknown, f"unknown calls: {sorted(set(self.unknown))[:5]}"

    async def quiet(self, seconds=1.5):
        while (left := self.last_call_at + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)

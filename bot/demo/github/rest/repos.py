"""Repositories, forks, files and refs."""

import base64
import re
from urllib.parse import quote

from bot.demo.github import hosting, pushes
from bot.demo.github.access import not_accessible
from bot.demo.github.errors import Json, Refusal, not_found
from bot.demo.github.objects import OID, ZERO, Commit
from bot.demo.github.rest.routing import REPO, Request, found, route
from bot.demo.github.shapes import node_id
from bot.demo.github.world import iso

MAX_INLINE_BYTES = 1024 * 1024
MAX_ENTRIES = 1000


async def named_commit(request: Request, revision: str) -> Commit:
    oid = await hosting.resolve(request.repo, revision)
    if not oid:
        raise Refusal(422, f"No commit found for SHA: {revision}")
    return await request.repo.objects.commit(oid)


@route("GET", REPO)
async def get_repo(request: Request) -> Json:
    repo = request.repo
    return request.shapes.repo(repo) | ({"parent": request.shapes.repo(repo.parent)} if repo.parent else {})


@route("POST", f"{REPO}/forks", status=202)
async def create_fork(request: Request) -> Json:
    repo, owner = request.repo, request.actor
    if request.caller.installation:
        raise not_accessible("administration=write")
    async with repo.lock:
        fork = next(
            (each for each in request.world.repos if each.objects is repo.objects and each.owner is owner),
            None,
        )
        name = f"{repo.name}-1" if request.world.repo(f"{owner.login}/{repo.name}") else repo.name
        fork = fork or await hosting.create(request.hub, owner, name, repo.private, {}, repo)
    return request.shapes.repo(fork)


@route("GET", f"{REPO}/forks")
async def list_forks(request: Request) -> object:
    forks = [
        each for each in request.world.repos if each.parent is request.repo and request.caller.sees(each)
    ]
    return request.page(forks, request.shapes.repo)


@route("GET", f"{REPO}/contents", "contents=read")
@route("GET", f"{REPO}/contents/{{path*}}", "contents=read")
async def get_contents(request: Request) -> object:
    repo, path = request.repo, request.args.get("path", "")
    ref = request.query.get("ref") or repo.default_branch
    commit = await hosting.resolve(repo, ref)
    if not commit:
        raise not_found(f"No commit found for the ref {ref}" if repo.refs else "This repository is empty.")
    entry = found(await repo.objects.entry(f"{commit}:{path}"))

    def describe(kind: str, path: str, oid: str, size: int) -> Json:
        api = request.shapes.api(repo)
        links = {
            "self": f"{api}/contents/{quote(path)}?ref={quote(ref)}",
            "git": f"{api}/git/{'trees' if kind == 'dir' else 'blobs'}/{oid}",
            "html": f"{repo.url}/blob/{quote(ref)}/{quote(path)}",
        }
        return {
            "type": kind, "name": path.rpartition("/")[2], "path": path, "sha": oid, "size": size,
            "url": links["self"], "git_url": links["git"], "html_url": links["html"], "download_url": None,
            "_links": links,
        }  # fmt: skip

    if entry.type == "tree":
        kinds = {"040000": "dir", "120000": "symlink"}
        return [
            describe(kinds.get(mode, "file"), f"{path}/{name}".lstrip("/"), oid, size)
            for mode, oid, name, size in (await repo.objects.listing(entry.oid))[:MAX_ENTRIES]
        ]
    if ".raw" in request.accept:
        return entry.data
    content = (
        _encoded(entry.data) if len(entry.data) <= MAX_INLINE_BYTES else {"content": "", "encoding": "none"}
    )
    return describe("file", path, entry.oid, len(entry.data)) | content


def _encoded(data: bytes) -> Json:
    return {"content": base64.encodebytes(data).decode(), "encoding": "base64"}


@route("GET", f"{REPO}/git/blobs/{{sha}}", "contents=read")
async def get_blob(request: Request) -> object:
    oid = request.args["sha"]
    if not OID.fullmatch(oid):
        raise Refusal(422, "The sha parameter must be exactly 40 characters and contain only [0-9a-f].")
    entry = await request.repo.objects.entry(oid)
    if not entry or entry.type != "blob":
        raise not_found()
    if ".raw" in request.accept:
        return entry.data
    url = request.world.api_url + request.path
    return {"sha": oid, "node_id": node_id("B", oid), "size": len(entry.data), "url": url} | _encoded(
        entry.data
    )


@route("GET", f"{REPO}/git/ref/{{ref*}}", "contents=read")
async def get_ref(request: Request) -> Json:
    repo, ref = request.repo, f"refs/{request.args['ref']}"
    if not repo.refs:
        raise Refusal(409, "Git Repository is empty.")
    return await _ref(request, ref, found(repo.refs.get(ref)))


async def _target(request: Request, oid: str) -> Json:
    objects = request.repo.objects
    kind = "commit" if await objects.find_commit(oid) else found(await objects.entry(oid)).type
    return {"type": kind, "sha": oid, "url": f"{request.shapes.api(request.repo)}/git/{kind}s/{oid}"}


async def _ref(request: Request, ref: str, oid: str) -> Json:
    url = f"{request.shapes.api(request.repo)}/git/{quote(ref)}"
    return {"ref": ref, "node_id": node_id("REF", ref), "url": url, "object": await _target(request, oid)}


@route("GET", f"{REPO}/git/matching-refs/{{ref*}}", "contents=read")
async def list_matching_refs(request: Request) -> object:
    """List every ref that starts with the text, whole names or not, on one page."""
    refs, prefix = sorted(request.repo.refs.items()), f"refs/{request.args['ref']}"
    if not refs:
        raise Refusal(409, "Git Repository is empty.")
    return [await _ref(request, ref, oid) for ref, oid in refs if ref.startswith(prefix)]


@route("GET", f"{REPO}/git/tags/{{sha}}", "contents=read")
async def get_tag(request: Request) -> Json:
    entry = await request.repo.objects.entry(request.args["sha"])
    if not entry or entry.type != "tag":
        raise not_found()
    header, _, message = entry.data.decode(errors="replace").partition("\n\n")
    fields = dict(line.partition(" ")[::2] for line in header.split("\n"))
    name, email, when = re.split(" ?[<>] ?", fields.get("tagger", "<> 0"))
    return {
        "sha": entry.oid, "node_id": node_id("TA", entry.oid), "url": request.world.api_url + request.path,
        "tag": fields["tag"], "message": message, "object": await _target(request, fields["object"]),
        "tagger": {"name": name, "email": email, "date": iso(int(when.split()[0]))},
    }  # fmt: skip


@route("GET", f"{REPO}/git/commits/{{sha}}", "contents=read")
async def get_git_commit(request: Request) -> Json:
    """Like GitHub, this finds a commit that only a fork has."""
    commit = found(await request.repo.objects.find_commit(request.args["sha"]))
    shape = request.shapes.commit(request.repo, commit)
    own = {key: value for key, value in shape["commit"].items() if key != "comment_count"}
    return own | {key: shape[key] for key in ("sha", "node_id", "html_url", "parents")}


@route("DELETE", f"{REPO}/git/refs/{{ref*}}", "contents=write", "write", 204)
async def delete_ref(request: Request) -> None:
    repo, ref = request.repo, f"refs/{request.args['ref']}"
    async with repo.lock:
        if ref not in repo.refs:
            raise Refusal(422, "Reference does not exist")
        if ref.startswith("refs/pull/"):
            raise Refusal(422, "refs/pull/* is read-only.")
        if ref == f"refs/heads/{repo.default_branch}":
            raise Refusal(422, "Cannot delete the default branch")
        if await pushes.objection(repo, request.caller, ref, repo.refs[ref], ZERO):
            raise Refusal(422, "Cannot delete this protected branch")
        await pushes.move(request.hub, repo, ref, ZERO, request.actor)


@route("GET", f"{REPO}/commits/{{ref}}", "contents=read")
async def get_commit(request: Request) -> Json:
    return request.shapes.commit(request.repo, await named_commit(request, request.args["ref"]))

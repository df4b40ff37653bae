"""Git's smart HTTP protocol, served by git itself."""

import re

from aiohttp import web

from bot.demo.github import hosting, pushes
from bot.demo.github.access import Caller, grants
from bot.demo.github.errors import Refusal, not_found
from bot.demo.github.hub import Hub
from bot.demo.github.objects import ZERO
from bot.demo.github.records import Repo
from bot.demo.github.threads import in_thread
from bot.git import Repository

PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
_UPDATE = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]+)")
# In protocol version 2 the first reply lists only git's capabilities, so all repositories can share it.
_capabilities: dict[str, bytes] = {}


async def serve(
    hub: Hub, request: web.Request, body: bytes, caller: Caller, name: str, step: str
) -> web.Response:
    advertising = step == "info/refs"
    service = request.query.get("service", "") if advertising else step
    if service not in ("git-upload-pack", "git-receive-pack"):
        raise Refusal(403, "Please upgrade your git client: the dumb protocol is not supported.")
    pushing = service == "git-receive-pack"
    repo = hub.world.repo(name) or hub.world.former_names.get(name.lower())
    if not caller.account and (pushing or not repo or repo.private):
        raise Refusal(401, "Authentication required.")
    if not repo or repo.deleted or not caller.sees(repo):
        raise not_found("Repository not found.")
    caller.require(repo, *(("contents=write", "write") if pushing else ("contents=read", "read")))

    protocol = request.headers.get("Git-Protocol", "")
    if advertising and not pushing and "version=2" in protocol:
        output = _capabilities.get(service) or await _run(repo, service, protocol, b"", "--advertise-refs")
        _capabilities[service] = output
    elif advertising:
        output = _packet(f"# service={service}\n".encode()) + b"0000"
        output += await _run(repo, service, protocol, b"", "--advertise-refs")
    elif pushing:
        async with repo.lock:
            output = await _receive(hub, repo, caller, body)
    else:
        output = await _run(repo, service, protocol, body)
    kind = "advertisement" if advertising else "result"
    return web.Response(body=output, content_type=f"application/x-{service}-{kind}")


async def _run(repo: Repo, service: str, protocol: str, body: bytes, *flags: str) -> bytes:
    # When git refuses, it says why in its output, which is what the client shows.
    done = await in_thread(
        Repository(repo.path).attempt,
        *(service.removeprefix("git-"), "--stateless-rpc", *flags, "."),
        stdin=body,
        env={"GIT_PROTOCOL": protocol},
    )
    return done.stdout


async def _receive(hub: Hub, repo: Repo, caller: Caller, body: bytes) -> bytes:
    commands, pack = _split(body)
    updates = [
        (match[3].decode(errors="replace"), match[1].decode(), match[2].decode())
        for match in map(_UPDATE.match, commands)
        if match
    ]
    lacks_workflows = caller.installation and not grants(caller.permissions, "workflows=write")
    if repo.protections or repo.rulesets or lacks_workflows:
        if pack:
            await repo.objects.store_pack(pack)
        for update in updates:
            if reason := await pushes.objection(repo, caller, *update):
                lines = ["unpack ok\n", *(f"ng {ref} {reason}\n" for ref, _, _ in updates)]
                report = b"".join(_packet(line.encode()) for line in lines) + b"0000"
                return _packet(b"\1" + report) + b"0000" if b"side-band" in b"".join(commands) else report
    output = await _run(repo, "git-receive-pack", "", body)
    before, after = repo.refs, await hosting.read_refs(repo)
    repo.refs = {ref: after[ref] for ref in before if ref in after} | after
    for ref in {**before, **after}:
        if before.get(ref) != after.get(ref):
            await pushes.moved(hub, repo, ref, before.get(ref, ZERO), after.get(ref, ZERO), caller.actor)
    return output


def _split(body: bytes) -> tuple[list[bytes], bytes]:
    """Split a push's body into its ref commands and its pack."""
    commands, at = [], 0
    while re.fullmatch(rb"[0-9a-f]{4}", body[at : at + 4]) and (size := int(body[at : at + 4], 16)) > 4:
        commands.append(body[at + 4 : at + size])
        at += size
    return commands, body[at + 4 :]


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)

"""Routes that read a branch's rulesets and classic protection."""

from urllib.parse import quote

from bot.demo.github.errors import Json, not_found
from bot.demo.github.rest.routing import REPO, Reply, Request, found, route


@route("GET", f"{REPO}/rules/branches/{{branch}}")
async def list_branch_rules(request: Request) -> Reply:
    repo = request.repo
    source = {"ruleset_source_type": "Repository", "ruleset_source": repo.full_name}
    rules = [
        {"type": rule, "ruleset_id": ruleset.id} | source
        for ruleset in repo.rulesets
        if ruleset.covers(request.args["branch"])
        for rule in ruleset.rules
    ]
    return request.page(rules, dict)


@route("GET", f"{REPO}/rulesets/{{id}}")
async def get_ruleset(request: Request) -> Json:
    """Return a ruleset, without the bypass list, which GitHub shows only to those who may edit it."""
    ruleset = request.by_id(request.repo.rulesets)
    return {
        "id": ruleset.id, "name": ruleset.name, "target": "branch", "enforcement": "active",
        "source_type": "Repository", "source": request.repo.full_name,
        "rules": [{"type": rule} for rule in ruleset.rules],
        "current_user_can_bypass": "always" if request.caller.account in ruleset.bypass else "never",
    }  # fmt: skip


def _required_checks(names: tuple[str, ...]) -> Json:
    return {"contexts": list(names), "checks": [{"context": name, "app_id": None} for name in names]}


@route("GET", f"{REPO}/branches/{{branch}}", "contents=read")
async def get_branch(request: Request) -> Json:
    repo, name = request.repo, request.args["branch"]
    commit = await repo.objects.commit(found(repo.tip(name)))
    protection, url = repo.protections.get(name), f"{request.shapes.api(repo)}/branches/{quote(name)}"
    checks = protection.required_checks if protection else ()
    return {
        "name": name,
        "commit": request.shapes.commit(repo, commit),
        "_links": {"self": url, "html": f"{repo.url}/tree/{quote(name)}"},
        "protected": bool(protection) or any(ruleset.covers(name) for ruleset in repo.rulesets),
        "protection": {
            "enabled": bool(protection),
            "required_status_checks": _required_checks(checks)
            | {"enforcement_level": "everyone" if checks else "off"},
        },
        "protection_url": f"{url}/protection",
    }


@route("GET", f"{REPO}/branches/{{branch}}/protection", "administration=read", "admin")
async def get_protection(request: Request) -> Json:
    if not (protection := request.repo.protections.get(request.args["branch"])):
        raise not_found("Branch not protected")
    checks = protection.required_checks
    return {"allow_force_pushes": {"enabled": False}, "allow_deletions": {"enabled": False}} | (
        {"required_status_checks": _required_checks(checks) | {"strict": False}} if checks else {}
    )

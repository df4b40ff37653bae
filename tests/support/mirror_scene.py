"""A stage with a mirror whose internal side is full of a word that must never come out."""

import subprocess

import pytest
import yaml

from tests.support.stage import BOT, FILES

SECRET = "moonshot"
HOOK_SECRET = "a-long-shared-secret"
LANDS = "review: {approvals: 1}\nland: {via: mirror}"
INSIDE = {
    f"corp/{SECRET}.py": f"{SECRET} = True\n",
    "core/tuned.py": f"a = 1\n# BEGIN-INTERNAL\n{SECRET} = 2\n# END-INTERNAL\nb = 3\n",
}


def internal(stage, *args):
    return stage.git(stage.internal, *args).strip()


def public(stage, *args):
    return stage.git(stage.repo.path, *args).strip()


def drop_ref(stage, branch):
    internal(stage, "update-ref", "-d", f"refs/heads/{branch}")


def branches(stage):
    return public(stage, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()


def change_mirror_file(stage, **settings):
    path = stage.folder / "mirror.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


async def export(stage, **how):
    await stage.look_again("land", **how)


async def own_pulls(stage):
    listed = await stage.admin.pages(f"/repos/{stage.repo.full_name}/pulls?state=all&direction=asc")
    return [pull for pull in listed if pull["user"]["login"] == BOT]


def _assert_nothing_internal_came_out(stage):
    sent = "\n".join(f"{call.raw_path} {call.request}" for call in stage.calls())
    assert sent
    for word in (SECRET, HOOK_SECRET, "internal.git", "third_party", str(stage.folder)):
        assert word not in sent
    command = ["git", "-C", stage.repo.path, "cat-file", "--batch", "--batch-all-objects"]
    assert SECRET.encode() not in subprocess.run(command, capture_output=True, check=True).stdout
    assert SECRET not in public(stage, "for-each-ref")


@pytest.fixture
def scene(stage):
    """Sets the stage. Afterwards, every request to GitHub and every public object is searched for leaks."""

    async def set_up(rules=LANDS, settings=None, **how):
        (stage.folder / "hook-secret").write_text(HOOK_SECRET)
        defaults = {
            "internal_only": ["corp/**"],
            "transforms": [{"strip": {"begin": "BEGIN-INTERNAL", "end": "END-INTERNAL"}}],
            "forbid": [SECRET],
            "hook_secret": {"file": "hook-secret"},
        }
        return await stage.set_up(rules, FILES | INSIDE, mirror=defaults | (settings or {}), **how)

    yield set_up
    _assert_nothing_internal_came_out(stage)

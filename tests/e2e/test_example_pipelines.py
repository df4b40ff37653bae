"""The rule files in docs/examples, run by the server on a real control plane with stand-in scripts."""

import re
from functools import partial

import pytest
import yaml

from bot.jobs import dispatch
from tests.jobs.kubernetes.conftest import credentials, kubelet  # noqa: F401
from tests.support.network import free_port
from tests.support.pages import ROOT

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("kubernetes")

EXAMPLES = ROOT / "docs/examples"
SCRIPTS = {
    "build": "mkdir dist; git rev-parse HEAD^{tree} > dist/$1.whl",
    "install": 'for wheel; do test "$(cat "$wheel")" = "$(git rev-parse HEAD^{tree})"; done',
    "only-docs": "git diff --quiet origin/main -- . ':!*.md'",
    "test": """
        case "$1" in @*) set -- $(cat "${1#@}");; *) set --;; esac
        [ -z "$JAX_BACKEND_TARGET" ] || : < /dev/tcp/127.0.0.1/${JAX_BACKEND_TARGET##*:}
        say "${PULLWRIGHT_REHEARSAL:+rehearse }${KOKORO_JOB_NAME##*/}" "$@"
        [ "$PULLWRIGHT_TRIGGER $PULLWRIGHT_ACCELERATOR $LIBTPU" != "schedule v5e-8 oldest" ]
        [ "$PULLWRIGHT_TRIGGER $PULLWRIGHT_ACCELERATOR" != "schedule a100-4" ]""",
    "notify": 'say notify "$CHAT_WEBHOOK" "$1"',
    "publish": 'tag=$1; shift; say publish "$TWINE_PASSWORD" "$tag" "${@##*/}"',
}
LISTEN = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[-1].partition("=")[2])))
while True:
    server.accept()[0].close()
"""


@pytest.fixture
async def start(credentials, kubelet, stage, monkeypatch):
    """Starts the server with an example. Returns a function that gives what the scripts have said since."""
    monkeypatch.setattr(dispatch, "Timeouts", partial(dispatch.Timeouts, poll=0.2))
    server = yaml.safe_load((EXAMPLES / "server.yaml").read_text())
    for pool in server["pools"].values():
        pool["kubeconfig"] = str(credentials / "bot.yaml")
    (stage.folder / "secrets").mkdir()
    for name in server["secrets"]:
        (stage.folder / "secrets" / name).write_text(f"{name}-secret")
    for accelerator in ("cpu", "v5e-8", "v6e-4", "a100-4"):
        await kubelet.add_nodes(accelerator, accelerator, vms=3, chips_per_vm=8)
    record = stage.folder / "said"
    prelude = f'say() {{ echo "$@" >> {record}; }}\n'

    def said():
        lines = record.read_text().splitlines()
        record.write_text("")
        return sorted(lines)

    async def start(example):
        ports = {port: str(free_port()) for port in ("29000", "29001", "29005")}
        written = re.sub(r"2900\d", lambda port: ports[port[0]], (EXAMPLES / example).read_text())
        rules = yaml.safe_load(written.replace("ci/", "bash -e ci/").replace("version: 1\n", ""))
        for job in rules["jobs"].values():
            job["probe"] = False  # These nodes are only labelled as TPUs.
            for service in job.get("services", {}).values():
                service["command"] = ["python3", "-c", LISTEN]
        files = {f"ci/{name}": prelude + script for name, script in SCRIPTS.items()}
        files |= {"tests/a_test.py": "", "tests/unit/b_test.py": ""}
        rules["culprits"] = {"chip_hours": 0}  # A search would repeat the runs that fail here.
        record.touch()
        await stage.set_up(yaml.safe_dump(rules, sort_keys=False), files, server)
        return said

    return start


async def on_schedule(stage, hours):
    await stage.wait(hours * 3600)
    await stage.look_again("branch")
    return await stage.states(None, stage.repo.tip("main"))


async def test_jax_from_presubmit_to_release(stage, start):
    said = await start("jax.yaml")
    shards = ["tpu tests/a_test.py", "tpu tests/unit/b_test.py"]
    assert said()[-2:] == shards

    number = await stage.open({"jax/new.py": "x\n"}, author=stage.colleague)
    assert said() == [f"rehearse {shard}" for shard in shards]
    assert (await stage.states(number))["tpu"] == "neutral"
    actions = await stage.github.start_workflow(stage.repo, head := await stage.head(number))
    await actions.set_check(stage.repo, head, "Lint (3.12)")
    await stage.wait()
    await stage.maintainer.label(stage.repo, number, "pull ready")
    await stage.settle()
    assert await stage.merged(number)
    assert set(shards) <= set(said())

    states = await on_schedule(stage, 24)
    assert (states["nightly (v5e, oldest) / scheduled"], states["nightly-report / scheduled"]) == (
        "failure",
        "success",
    )
    nightly = {"nightly (v5e, newest)", "nightly (v5e, oldest)", "nightly (v6e, newest)"}
    assert set(said()) == {*nightly, "notify chat-secret nightly (v5e, oldest)"}

    await stage.maintainer.push_tag(stage.repo, "jax-v1.0", stage.repo.tip("main"))
    await stage.settle()
    assert "publish pypi-secret jax-v1.0 jax.whl jaxlib.whl" in said()


async def test_maxtext_from_presubmit_to_release(stage, start):
    said = await start("maxtext.yaml")
    docs = await stage.open({"guide.md": "x\n"}, author=stage.colleague)
    assert ((await stage.states(docs))["tpu (unit)"], said()) == ("skipped", [])

    number = await stage.open({"src/new.py": "x\n"}, author=stage.colleague)
    presubmit = ["cpu tests/a_test.py", "cpu tests/unit/b_test.py", "gpu", "tpu (integration)", "tpu (unit)"]
    assert said() == presubmit
    await stage.wait()
    await stage.approve(number)
    assert (await stage.merged(number), said()) == (True, ["pathways"])

    await on_schedule(stage, 4)
    # `gpu` fails, so the merge queue runs it once more to see whether its base is red.
    assert said() == sorted([*presubmit, "gpu", "pathways", "notify chat-secret gpu"])

    await stage.maintainer.push_tag(stage.repo, "maxtext-v1.0", stage.repo.tip("main"))
    await stage.settle()
    assert said() == ["publish pypi-secret maxtext-v1.0 maxtext.whl", "tpu (integration)", "tpu (unit)"]

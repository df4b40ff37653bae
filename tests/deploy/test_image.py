"""The image's own command, with the settings that app.yaml gives it."""

import asyncio
import json
import tempfile
from pathlib import Path

import aiohttp
import pathspec
import pytest
import yaml

from bot.config.settings.environment import BadSetting, read_settings
from tests.deploy.image import ROOT, Image, copied, last, uploads
from tests.support.google import secret_manager
from tests.support.postgres import shared_postgres
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("postgres")
APP = yaml.safe_load((ROOT / "app.yaml").read_text())


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Image(Path(folder))


async def start(image, environment):
    # Of two hosts the last counts, and tests listen on loopback alone.
    return await asyncio.create_subprocess_exec(
        *image.command,
        *("--host", "127.0.0.1"),
        env=image.environment | environment,
        cwd=image.root,
        stderr=asyncio.subprocess.PIPE,
        **image.account,
    )


async def test_on_app_engine_with_postgresql_it_labels_a_pull_request(image, stage, request):
    await stage.set_up(start=False)
    secrets = {
        "pullwright-private-key": stage.app.private_key,
        "pullwright-webhook-secret": stage.app.webhook_secret,
        "pullwright-client-secret": "for signing in",
        "pullwright-database-url": shared_postgres(request.config).new_database(),
    }
    with secret_manager(secrets) as google:
        platform = google | {"GAE_INSTANCE": "aef-default-1", "PORT": str(stage.port)}
        filled_in = {
            "PULLWRIGHT_APP_ID": str(stage.app.id),
            "PULLWRIGHT_MODE": "live",
            "PULLWRIGHT_FEATURES": "",
            "PULLWRIGHT_ADMINS": str(stage.admin.id),
            "PULLWRIGHT_PUBLIC_URL": stage.url,
            "PULLWRIGHT_STORAGE_URL": f"file://{image.environment['PULLWRIGHT_DATA_DIR']}",
        }
        environment = APP["env_variables"] | platform | filled_in
        environment["PULLWRIGHT_GITHUB_API_URL"] = stage.github.api_url
        server = await start(image, environment)
        try:
            while b'"listening"' not in (line := await server.stderr.readline()):
                assert json.loads(line)["level"] == "info"
            async with aiohttp.ClientSession(stage.url) as session:
                for check in ("liveness_check", "readiness_check"):
                    assert (await session.get(APP[check]["path"])).status == 200
            number = await stage.open(settle=False)
            assert list(await until(lambda: stage.labels(number), "the label")) == ["size:S"]
        finally:
            server.terminate()
            log = (await server.communicate())[1].decode()
    assert server.returncode == 0
    assert [secret for secret in secrets.values() if secret in log] == []


def test_it_listens_where_app_engine_expects_and_is_not_root():
    assert (json.loads(last("CMD"))[-2:], last("EXPOSE")) == (["--host", "0.0.0.0"], "8080")
    assert int(last("USER").partition(":")[0]) > 0
    assert (APP["runtime"], APP["env"], "includes" in APP) == ("custom", "flex", False)
    for check in (APP["liveness_check"], APP["readiness_check"]):
        assert check["check_interval_sec"] > check["timeout_sec"]
    secret = ("KEY", "SECRET", "DATABASE_URL")
    named = [value for name, value in APP["env_variables"].items() if name.endswith(secret)]
    assert [value.partition(":")[0] for value in named] == ["google-secret"] * 4


def test_a_mode_that_was_not_filled_in_does_not_pass_for_live(tmp_path):
    unfilled = {"PULLWRIGHT_MODE": APP["env_variables"]["PULLWRIGHT_MODE"]}
    with pytest.raises(BadSetting, match="MODE must be"):
        read_settings(unfilled | {"PULLWRIGHT_DATA_DIR": str(tmp_path)})


def test_what_the_image_copies_is_uploaded_and_no_key_or_database_is():
    sources = [source for source, _ in copied()]
    files = [
        file for source in sources for file in (ROOT / source, *(ROOT / source).rglob("*")) if file.is_file()
    ]
    needed = [str(file.relative_to(ROOT)) for file in files if "__pycache__" not in file.parts]
    assert [name for name in (*needed, "app.yaml", "Dockerfile") if not uploads(name)] == []
    private = ["app.pem", "deploy/server/app.pem", "app.secrets.yaml", "pullwright-data/app.env", "backup.gz"]
    private += [f"deploy/server/{name}" for name in ("tls.key", "bot.db", "bot.db-wal", "backup.gz")]
    assert [name for name in private if uploads(name)] == []
    # gcloud reads these lines in any order, which is harmless only if none of them is an exception.
    lines = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    assert [line for line in lines if line.startswith("!")] == []
    ignored = pathspec.GitIgnoreSpec.from_lines(f"/{line}" for line in lines)
    assert list(ignored.match_files(needed)) == []
    assert list(ignored.match_files(private)) == private

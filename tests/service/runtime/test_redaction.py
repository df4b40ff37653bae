import asyncio
import base64
import json
import os
import signal
import subprocess
import sys

import pytest

from bot.config.server.schema import load_server
from bot.config.settings.environment import read_settings
from bot.service.runtime.redaction import Redactor, secrets_of
from tests.support.command import COMMAND
from tests.support.waiting import until

SECRET = "s3cr3tS3CR3Ts3cr3t"


@pytest.mark.parametrize(
    "text",
    [
        f"token ghs_12_{SECRET}.{SECRET}-x was refused",
        f"github_pat_{SECRET}",
        f"jwt eyJ{SECRET}.eyJ{SECRET}.{SECRET}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\\n{SECRET}, cut off",
        f"fatal: https://x-access-token:{SECRET}@git.example/a.git",
        f"postgresql://bot:p@{SECRET}@db/bot",
        f"host=db password={SECRET} user=bot",
        f"headers={{'Authorization': 'token {SECRET}'}}",
        f"Cookie: session={SECRET}",
        f"sent Bearer {SECRET}",
        f"GET /auth/callback?code={SECRET}&state={SECRET}",
        f"https://store.example/log?X-Amz-Signature={SECRET}",
        f"POST /app-manifests/{SECRET}/conversions",
    ],
)
def test_what_has_the_shape_of_a_secret_is_hidden(text):
    assert SECRET not in (hidden := Redactor().text(text))
    assert "***" in hidden


def test_ordinary_lines_and_fields_are_left_alone():
    line = f"GitHub answered 502 to POST https://api.example/repos/a/b/commits/{'1f' * 20}: no token yet"
    fields = {"error": line, "pull": 7, "parked": False, "repos": ["a/b"]}
    assert Redactor().value(fields | {"client_secret": "x"}) == fields | {"client_secret": "***"}


def test_the_servers_own_secrets_are_hidden_wherever_they_stand(tmp_path):
    (tmp_path / "hub").write_text("from-a-file\n")
    (tmp_path / "server.yaml").write_text("version: 1\nsecrets: {hub: {file: hub, repos: [a/b]}}\n")
    environ = {
        "PULLWRIGHT_DATABASE_URL": "postgresql://bot:data%2Fbase@db/bot",
        "PULLWRIGHT_WEBHOOK_SECRET": "for the webhook",
        "AWS_SECRET_ACCESS_KEY": "for-the-store",
    }
    redactor = Redactor()
    redactor.learn(secrets_of(read_settings(environ), load_server(tmp_path / "server.yaml"), environ))
    said = {"a": ["data/base data%2Fbase", OSError("from-a-file")], "for-the-store": "db: for the webhook"}
    assert redactor.value(said) == {"a": ["*** ***", "OSError('***')"], "***": "db: ***"}


async def test_a_failing_servers_log_names_the_delivery_and_the_pull_request_and_no_secret(stage):
    await stage.set_up(start=False)
    github, log = stage.github, stage.folder / "log"
    with log.open("wb") as stderr:
        server = await asyncio.create_subprocess_exec(
            *COMMAND, "serve", "--port", str(stage.port), env=os.environ | stage.environment, stderr=stderr
        )
    try:
        await until(lambda: any(call.path == "/graphql" for call in github.calls), "the first sweep")
        await until(lambda: "listening" in log.read_text(), "the server")
        [token] = {call.reply["token"] for call in github.calls if call.path.endswith("/access_tokens")}
        key_line = stage.app.private_key.splitlines()[3]
        secrets = [token, stage.app.webhook_secret, key_line]
        secrets.append(base64.b64encode(f"x-access-token:{token}".encode()).decode())
        # As a proxy might, which quotes the request in its error.
        echo = f"{token} {stage.app.webhook_secret} {key_line} Basic {secrets[-1]}"
        github.faults.fail("POST", "/labels", message=echo)
        number = await stage.open(settle=False)
        await until(lambda: "pass done" in log.read_text().partition("pass failed")[2], "the second pass")

        reader, writer = await asyncio.open_connection("127.0.0.1", stage.port)
        writer.write(f"GET /healthz HTTP/1.1\r\nX-Key {stage.app.webhook_secret}\0\r\n\r\n".encode())
        assert b" 400 " in await reader.read()
        writer.close()
    finally:
        server.send_signal(signal.SIGTERM)
        await server.wait()

    text = log.read_text()
    assert [secret[:8] for secret in secrets if secret[:30] in text] == []
    lines = [json.loads(line) for line in text.splitlines()]
    [opened] = [one.guid for one in github.deliveries if one.action == "opened"]
    failed = next(line for line in lines if line["event"] == "pass failed")
    assert (failed["delivery"], failed["repo_id"], failed["pull"]) == (opened, stage.repo.id, number)
    assert "*** *** *** Basic ***" in failed["error"]
    assert "X-Key" not in text


def test_a_librarys_traceback_is_redacted_too():
    program = f"""
import logging
from bot.service.runtime.logs import configure_logs
configure_logs()
logging.getLogger("aiohttp.server").error("Bad request", exc_info=ValueError("X-Key ghs_{SECRET * 2}"))
"""
    line = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr)
    assert (line["logger"], line["exception"]) == ("aiohttp.server", "ValueError: X-Key ***")


def test_a_quoted_field_with_a_secrets_name_is_hidden():
    reply = {"client_secret": "abcdefgh", "token": "v1.0123456789", "id": "kept"}
    for text in (str(reply), json.dumps(reply), json.dumps(json.dumps(reply))):
        assert Redactor().text(text) == text.replace("abcdefgh", "***").replace("v1.0123456789", "***")

"""The operator's commands, in this process, against a stage's database."""

import json

from click.testing import CliRunner

from bot.cli.main import main


def invoke(env, *args, status=0):
    result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def operate(stage, *args):
    """Gives the command's JSON. The server is told nothing, as if it were another replica."""
    # Not in a thread: the server's log would go on, into the captured output.
    return json.loads(invoke(stage.environment, *args, "--json").stdout)


def trail(stage, *actions):
    entries = reversed(operate(stage, "audit", "--limit", 500))
    return [entry for entry in entries if not actions or entry["action"] in actions]

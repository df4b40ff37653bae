"""The `pullwright` command. A subcommand's module loads only when it runs, so `--help` is quick."""

import atexit
import gc
import importlib
import sys
from types import ModuleType
from typing import Any

import click

# Each is a module in bot.cli, with a click command called `command`.
SECTIONS = {
    "For maintainers": {
        "demo": "Play the whole lifecycle against a local GitHub.",
        "init": "Write a first rule file.",
        "check": "Validate rule, server or mirror files.",
        "plan": "Show what the bot would do for a change, and why.",
        "jobs": "Run or render a test job.",
        "mirror": "Sync a public and an internal repository.",
    },
    "Setting up the server": {
        "serve": "Run the bot. The first time, create its GitHub App.",
        "doctor": "Check credentials, permissions, database, pools and mirrors.",
        "shadow": "Compare the bot in shadow with what happened, and go live.",
        "cla": "Import, list, export, revoke and erase signatures.",
        "notify": "List and test the destinations of notifications.",
    },
    "Operating it": {
        "pause": "Stop a repository, landing, a mirror or a pool.",
        "resume": "End a pause.",
        "queue": "List the merge queues.",
        "runs": "Start, list, cancel and prioritise runs.",
        "work": "List and retry failing work, and list the replicas.",
        "audit": "List grants, overrides, syncs and operators' acts.",
        "deliveries": "List stored webhook deliveries.",
        "db": "Back up, restore or move the database.",
    },
}
COMMANDS = [name for section in SECTIONS.values() for name in section]


def _load(name: str) -> ModuleType:
    """Import a command's module with garbage collection off, which saves a fifth of a short command."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


class _LazyGroup(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's program."""
        # Most of what a command makes stays until it ends, so collect garbage less often, and not on exit.
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = _load(f"bot.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(summaries.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pullwright", prog_name="pullwright")
def main() -> None:
    """Carry pull requests from opened to landed.

    Exit status: 0 done or nothing to do, 1 refused or failed, 2 bad usage or a bad file.
    """

"""The `pullwright` command. A subcommand's module loads only when it runs, so `--help` is quick."""

import gc
import importlib
import sys
from types import ModuleType

import click

# name: (module in bot.cli, summary). Each module has a click command called `command`.
COMMANDS = {
    "demo": ("demo", "Play the whole lifecycle against a local GitHub."),
    "serve": ("serve", "Run the bot."),
    "doctor": ("doctor", "Check credentials, permissions, database, pools and mirrors."),
    "init": ("init", "Write a first rule file."),
    "check": ("check", "Validate rule, server or mirror files."),
    "plan": ("plan", "Show what the bot would do for a change, and why."),
    "shadow": ("shadow", "Compare the bot in shadow with what happened, and go live."),
    "deliveries": ("deliveries", "List stored webhook deliveries."),
    "cla": ("cla", "Import, list, export, revoke and erase signatures."),
    "jobs": ("jobs", "Run or render a test job."),
    "runs": ("runs", "List, cancel and prioritise runs."),
    "db": ("db", "Back up, restore or move the database."),
    "pause": ("pause", "Stop a repository, landing, a mirror or a pool; list what is paused."),
    "resume": ("resume", "End a pause."),
    "audit": ("audit", "List grants, overrides, syncs and operators' acts."),
    "notify": ("notify", "List and test the destinations of notifications."),
    "work": ("work", "List and retry failing work, and list the replicas."),
    "mirror": ("mirror", "Sync a public and an internal repository."),
}


def _load(name: str) -> ModuleType:
    """What an import makes lives to the end, and searching it for garbage is a fifth of a short command."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = _load(f"bot.cli.{COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pullwright", prog_name="pullwright")
def main() -> None:
    """Carry pull requests from opened to landed.

    Exit status: 0 done or nothing to do, 1 refused or failed, 2 bad usage or a bad file.
    """

"""`pullwright demo`."""

import asyncio
import importlib.util
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json
from bot.demo.by_hand import instructions
from bot.demo.scene import DemoFailed, set_scene
from bot.git import GitError

_MARK = ".made-by-the-demo"
_NEXT = "To see the dashboard and land a pull request of your own, follow docs/tutorial.md."


def _fresh_folder(parent: Path) -> Path:
    """Make an empty folder for the demo. An existing one is removed only if an earlier demo made it."""
    folder = parent.absolute() / "pullwright-demo"
    try:
        if (folder / _MARK).exists():
            shutil.rmtree(folder)
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise BadInput(f"cannot make {folder}: {error.strerror}") from None
    (folder / _MARK).touch()
    return folder


async def _play(folder: Path, keep: bool, as_json: bool) -> None:
    # These need `rich`, which only the `demo` extra installs.
    from rich.console import Console

    from bot.demo.story import Story

    playing, told = asyncio.current_task(), False
    assert playing
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, playing.cancel)
    try:
        async with set_scene(folder, crowded=keep) as scene:
            story = Story(scene, Console(stderr=as_json, highlight=False))
            await story.tell()
            outcome, told = await story.outcome(), True
            if as_json:
                print_json(outcome)
            if keep:
                click.echo(instructions(scene, len(outcome["pulls"]) + 1), err=as_json)
                await scene.server.wait()
            else:
                click.echo(f"\n{_NEXT}", err=as_json)
    except asyncio.CancelledError:
        if not told:
            raise click.Abort from None


@click.command()
@click.option("--keep", is_flag=True, help="Keep running, with a filled dashboard, and print how to go on.")
@click.option(
    "--dir", "parent", type=click.Path(path_type=Path, file_okay=False), help="Leave the files in here."
)
@json_flag
def command(keep: bool, parent: Path | None, as_json: bool) -> None:
    """Play a pull request's whole life on the real server, against a local GitHub. Uses no network."""
    if missing := [name for name in ("jax", "pytest", "rich") if not importlib.util.find_spec(name)]:
        needs = f"The demo needs packages that cannot be found: {', '.join(missing)}"
        raise CommandFailed(
            f"{needs}. Install Pullwright with its `demo` extra, or run: pip install {' '.join(missing)}"
        )
    with ExitStack() as stack:
        parent = parent or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            asyncio.run(_play(_fresh_folder(parent), keep, as_json))
        except (DemoFailed, GitError) as error:
            raise CommandFailed(f"The demo failed: {error}") from None

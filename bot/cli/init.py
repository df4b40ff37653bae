"""`pullwright init`."""

from pathlib import Path

import click
import yaml

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json, reporting_bad_files
from bot.config.loader.document import read_bytes
from bot.config.rules.consistency import label_owners
from bot.config.rules.inheritance import RuleFiles, build_rules, preset_names
from bot.config.rules.labeler import ConvertedLabels, convert_labeler
from bot.config.rules.schema import RULE_FILE
from bot.text.escape import one_line

_HEADER = """\
# Pullwright's rules. They take effect from the default branch.
# Try them first with `pullwright check` and `pullwright plan --base main --rules .github/pullwright.yaml`.
version: 1
extends: {preset}
"""
_EXAMPLES = """
# cla:
#   agreement: NAME              # one that the operator has defined

# review:
#   approvals: 1

# jobs:
#   tests:
#     accelerator: cpu           # or a TPU slice, such as v6e-8
#     run: python -m pytest --junitxml="$KOKORO_ARTIFACTS_DIR/sponge_log.xml"

# land:
#   via: squash                  # or merge, rebase, mirror
"""


def _labeler_rules(repo: Path) -> ConvertedLabels:
    for path in (repo / ".github" / f"labeler.{ending}" for ending in ("yml", "yaml")):
        if path.exists():
            return convert_labeler(read_bytes(path), str(path))
    return ConvertedLabels({}, ())


@click.command()
@click.option(
    "--repo", type=click.Path(path_type=Path, exists=True, file_okay=False), default=".", help="The checkout."
)
@click.option("--preset", type=click.Choice(preset_names()), default="default", show_default=True)
@click.option("--force", is_flag=True, help="Replace a rule file that is there.")
@json_flag
def command(repo: Path, preset: str, force: bool, as_json: bool) -> None:
    """Write a first .github/pullwright.yaml, carrying over .github/labeler.yml if there is one."""
    target, text = repo / RULE_FILE, _HEADER.format(preset=preset)
    if target.exists() and not force:
        raise CommandFailed(f"{target} is already there; give --force to replace it")
    with reporting_bad_files():
        converted = _labeler_rules(repo)
        taken = {
            name.lower(): name for name, steps in label_owners(build_rules(RuleFiles(preset, text.encode())))
        }
        labels, notes = {}, [one_line(str(problem), 500) for problem in converted.left_out]
        for name, rule in converted.labels.items():
            if name.lower() in taken:
                notes.append(
                    f"`{name}` was not carried over: another rule already sets `{taken[name.lower()]}`"
                )
            else:
                labels[name], taken[name.lower()] = rule, name
        if labels:
            text += "\n" + yaml.safe_dump(
                {"labels": labels}, sort_keys=False, default_flow_style=None, allow_unicode=True
            )
        text += "".join(f"# {note}\n" for note in notes) + _EXAMPLES
        build_rules(RuleFiles(str(target), text.encode()))
    try:
        target.parent.mkdir(exist_ok=True)
        target.write_text(text, "utf-8")
    except OSError as error:
        raise BadInput(f"cannot write {target}: {error.strerror}") from None
    for note in notes:
        click.echo(note, err=True)
    if as_json:
        print_json({"file": str(target), "labels": list(labels), "left_out": notes})
    else:
        click.echo(f"Wrote {target}" + (f", with {len(labels)} of the labeler's rules." if labels else "."))
        click.echo("Edit it, run `pullwright check`, and commit it to the default branch.")

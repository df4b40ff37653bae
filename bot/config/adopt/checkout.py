"""Finds the files in a checkout that have a counterpart in the rule file."""

from pathlib import Path

from bot.config.adopt.draft import RuleDraft
from bot.config.adopt.reading import root_of
from bot.config.adopt.workflows import add_stale, add_workflows
from bot.config.loader.document import Node, read_bytes
from bot.config.rules import codeowners
from bot.config.rules.consistency import label_owners
from bot.config.rules.labeler import convert_labeler
from bot.model.problems import InvalidFile, Place

MAX_WORKFLOWS = 200
_BY_HAND = (".mergify.yml", ".mergify/config.yml", ".github/mergify.yml", "OWNERS", ".prow.yaml")


def _yaml_files(repo: Path, pattern: str) -> list[str]:
    found = (path for path in repo.glob(f"{pattern}.*") if path.suffix in (".yml", ".yaml"))
    return sorted(path.relative_to(repo).as_posix() for path in found)


def _read(draft: RuleDraft, repo: Path, name: str) -> Node | None:
    try:
        return root_of(read_bytes(repo / name), name)
    except InvalidFile as invalid:
        first = invalid.problems[0]
        draft.note(Place(name, first.place.line), "left", f"the file was not read: {first.message}")
        return None


def _add_labels(draft: RuleDraft, repo: Path, name: str) -> None:
    converted = convert_labeler(read_bytes(repo / name), name)
    for problem in converted.left_out:
        draft.note(problem.place, "left", problem.message)
    taken, labels = {label.lower(): label for label, _ in label_owners(draft.preset_rules)}, {}
    for label, rule in converted.labels.items():
        if other := taken.get(label.lower()):
            draft.note(Place(name), "left", f"`{label}` was not carried over: another rule sets `{other}`")
        else:
            labels[label], taken[label.lower()] = rule, label
    if labels and (wrong := draft.add({"labels": labels})):
        draft.note(Place(name), "left", f"no label was carried over: {wrong}")
    elif labels:
        draft.note(Place(name), "carried over", f"{len(labels)} of the labeler's rules are now `labels`")


def _add_owners(draft: RuleDraft, repo: Path, name: str) -> None:
    try:
        with (repo / name).open("rb") as file:
            content = file.read(codeowners.MAX_BYTES + 1)
    except OSError as error:
        draft.note(Place(name), "left", f"the file was not read: {error.strerror}")
        return
    lines = codeowners.validity(codeowners.choose(dict.fromkeys(codeowners.LOCATIONS, content)))
    if not any(lines.values()):
        draft.note(Place(name), "left", "GitHub can read no rule in it; it must be UTF-8, and under 3 MB")
        return
    draft.add({"review": {"code_owners": True}})
    skipped = [f"GitHub and the bot skip line {number}" for number in lines if not lines[number]]
    advice = "remove that if owners are only asked, and their approval is not required"
    message = "the file is read where it is, by `review.code_owners`"
    draft.note(Place(name), "carried over", message, advice, *skipped[:20])


def draft_for(repo: Path, preset: str) -> RuleDraft:
    """Build a rule file from a checkout. Raises InvalidFile only for a broken `labeler.yml`."""
    draft = RuleDraft(preset)
    for name in _yaml_files(repo, ".github/labeler")[-1:]:
        _add_labels(draft, repo, name)
    if owners := next((name for name in codeowners.LOCATIONS if (repo / name).is_file()), None):
        _add_owners(draft, repo, owners)
    names = _yaml_files(repo, ".github/workflows/*")
    for name in names[MAX_WORKFLOWS:]:
        draft.note(Place(name), "left", f"only the first {MAX_WORKFLOWS} workflows are read")
    add_workflows(draft, [root for name in names[:MAX_WORKFLOWS] if (root := _read(draft, repo, name))])
    for name in _yaml_files(repo, ".github/stale"):
        if root := _read(draft, repo, name):
            add_stale(draft, root, "Probot's stale")
    for name in _BY_HAND:
        if (repo / name).is_file():
            draft.note(Place(name), "left", "translate it by hand, with docs/using/moving-in.md")
    return draft

import re

import pytest

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.reference import key_table
from tests.support.pages import ROOT, generated_files

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_reference_pages_and_the_schema_are_those_that_the_code_makes():
    assert [path.name for path, text in generated_files() if path.read_text() != text] == [], (
        "run `make reference`"
    )


def test_every_key_is_explained():
    assert [
        row for row in f"{key_table()}\n{key_table('Condition')}".splitlines() if row.endswith("|  |")
    ] == []


@pytest.mark.parametrize("page", ["README.md", "docs/using/rules.md", "docs/using/commands.md"])
def test_the_example_rule_files_are_valid(page):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text())
    (rules,) = (build_rules(RuleFiles(page, example.encode())) for example in examples)
    assert page != "README.md" or rules.land.check, "without it, the merge button jumps the queue"


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.is_file() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def test_every_source_path_that_a_page_names_exists():
    text = "".join(page.read_text() for page in [ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/internals/*.md")])
    named = re.findall(r"`((?:bot|tests|benchmarks)/[\w/.]*)`", text)
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_page_that_a_message_names_exists():
    sources = [path for path in ROOT.glob("bot/**/*.py") if not path.is_relative_to(ROOT / "bot/demo")]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []

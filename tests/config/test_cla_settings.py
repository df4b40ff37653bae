import re

import pytest

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile
from tests.support.pages import ROOT


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("{agreement: a, outside: {name: b, app: c}}", "keep one of them"),
        ("{outside: {name: b}}", "`cla.outside.app` is missing"),
        ("{outside: {name: cla/pullwright, app: c}}", "Pullwright's own check"),
        ("{agreement: a, signed_label: cla, unsigned_label: CLA}", "add and remove the label"),
    ],
)
def test_a_cla_section_that_cannot_work_is_refused(section, said):
    with pytest.raises(InvalidFile, match=said):
        build_rules(RuleFiles("rules.yaml", f"version: 1\ncla: {section}\n".encode()))


def test_the_manuals_examples_are_valid(tmp_path):
    pages = "".join(page.read_text() for page in ROOT.glob("docs/**/cla*.md"))
    examples = re.findall(r"(?s)```yaml\n(.*?)```", pages)
    (tmp_path / "cla.md").write_text("Text")
    assert len(examples) == 4
    for example in examples:
        if "agreements:" in example:
            (tmp_path / "server.yaml").write_text(example)
            assert list(load_server(tmp_path / "server.yaml").read_agreements()) == ["acme"]
        else:
            assert build_rules(RuleFiles("rules.yaml", example.encode())).cla.is_on

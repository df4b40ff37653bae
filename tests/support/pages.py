"""Writes the files that are made from the code: `make reference`."""

import json
import re
from pathlib import Path

from bot.config.rules.inheritance import NO_RULE_FILE, build_rules
from bot.config.rules.reference import json_schema, key_table
from bot.config.server import permissions
from bot.policy.commands.handlers import help_table

ROOT = Path(__file__).parents[2]


def generated_files():
    tables = {
        "commands": help_table(build_rules(NO_RULE_FILE)),
        "keys": key_table(),
        "permissions": permissions.table(),
        "conditions": key_table("Condition"),
    }

    def filled(match):
        return f"<!-- generated: {match[1]} -->\n{tables[match[1]]}\n<!-- end -->"

    yield ROOT / "rules/schema.json", json.dumps(json_schema(), indent=2) + "\n"
    for page in (
        ROOT / "docs/using/commands.md",
        ROOT / "docs/operating/setup.md",
        ROOT / "docs/reference/rules.md",
    ):
        yield page, re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", filled, page.read_text())


if __name__ == "__main__":
    for path, text in list(generated_files()):
        path.write_text(text)

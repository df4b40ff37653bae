import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/internals/local-github.md"


async def test_the_manuals_example_ends_merged(tmp_path):
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1], names)
    await names["example"](tmp_path)
    assert len(list((tmp_path / "repositories").iterdir())) == 2

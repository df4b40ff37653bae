import pytest
from rich.console import Console

from bot.demo.comment_view import CommentView

COMMIT = "9" * 40
TABLE = f"""
|  | Gate | State | Who can act, and how |
| --- | --- | --- | --- |
| x | `cla/pullwright` | Not signed by `@outsider` | Someone with write access comments `/test {COMMIT}`. |
"""


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_no_text_of_a_table_is_cut(columns):
    console = Console(width=columns)
    with console.capture() as shown:
        console.print(CommentView(TABLE))
    assert "cla/pullwright" in shown.get()
    assert shown.get().count("9") == len(COMMIT)

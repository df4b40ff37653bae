"""A landing that the mirror refuses is the turn of whoever can mend that."""

from tests.support.mirror_scene import scene

__all__ = ["scene"]


async def test_a_refusal_of_the_change_itself_goes_to_its_author(stage, scene):
    await scene("review: {approvals: 1}\nland: {via: mirror}\n")
    number = await stage.open({"core/new.py": "x = 1  # \u202e\n"})
    await stage.approve(number)
    status = await stage.status(number)
    assert "`@outsider`, please mend what kept it from landing" in status
    assert "Hidden bidirectional Unicode" in status

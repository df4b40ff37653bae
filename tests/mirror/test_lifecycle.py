from bot.mirror import Exported, ImportState, Landed, Stage
from tests.mirror.world import CORE, FILES, OUTSIDER, PUBLIC_CORE


def test_the_first_export_is_one_commit_with_nothing_internal(world):
    assert world.public.files() == {"README.md": "Widgets\n", "src/core.py": PUBLIC_CORE}
    assert world.public.subjects() == ["Initial export"]
    assert world.public.show("%(trailers:key=GitOrigin-RevId,valueonly)") == world.internal.tip()
    assert "corp" not in world.public.everything()


def test_a_pull_request_goes_in_and_comes_out_as_a_merge(world):
    base = world.public.tip()
    pull = world.pull(7, {"src/core.py": PUBLIC_CORE + "widgets.go()\n"}, title="Add go", body="It goes.")
    assert world.mirror.stage(7, pull.commit) == Stage.NOT_IMPORTED

    imported = world.mirror.import_pull(pull)
    assert (imported.state, imported.internal_commit) == (ImportState.IMPORTED, world.internal.tip())
    assert world.internal.files() == {**FILES, "lib/core.py": CORE + "corp.widgets.go()\n"}
    assert world.internal.show("%an <%ae>|%s") == f"{OUTSIDER}|Add go"
    assert world.mirror.stage(7, pull.commit) == Stage.IMPORTED
    assert world.mirror.import_pull(pull).state == ImportState.ALREADY_DONE

    exported = world.mirror.export()
    assert exported.landed == (Landed(7, pull.commit, world.public.tip()),)
    assert world.public.show("%P|%s") == f"{base} {pull.commit}|Merge pull request #7 from outsider:fix"
    assert world.public.files() == world.public.files(pull.commit)
    cold = world.open("another cache")
    assert cold.stage(7, pull.commit) == Stage.LANDED
    assert cold.recent("0" * 40)[1].landed == exported.landed
    assert cold.recent(base, 100) == (world.public.tip(), exported)
    world.public.commit({".github/ci": "x\n"})
    assert cold.recent(exported.commits[0].public_commit, 100)[1] == Exported()
    assert cold.recent("", 100)[1].landed == exported.landed
    assert cold.import_pull(pull).state == ImportState.ALREADY_DONE
    assert cold.export().commits == ()
    assert cold.verify().differences == ()

"""A submodule goes out with its entry, unless its address is private."""

import pytest

from bot.config.mirror.schema import MirrorConfig
from bot.mirror import Refusal
from bot.mirror.submodules import is_private_address
from tests.mirror.world import FOLDER, SETTINGS

GITLINK = ("160000", "1" * 40)
URL = "https://github.com/else/dep.git"


def entry(path, url):
    return f'[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n'


@pytest.mark.parametrize(
    ("internal", "url", "private"),
    [
        ("git@git.acme.test:mono", URL, False),
        ("git@git.acme.test:mono", "git@github.com:acme/dep.git", True),
        ("git@git.acme.test:mono", "https://git.unknown.test/dep", True),
        ("git@git.acme.test:mono", "https://github.com/acme/zeus", True),
        ("git@git.acme.test:mono", "https://github.com/acme-private/zeus", True),
        ("git@git.parent.test:mono", "https://gitlab.com/parentcorp/zeus", True),
        ("git@git.acme.test:mono", "https://open.acme.test.lan/dep", True),
        ("git@git.acme.test:mono", f"{URL}?token=1", True),
        ("git@git.acme.test:mono", "https://open.acme.test/dep", False),
        ("git@git.acme.test:mono", "https://code.acme.test/dep", True),
        ("https://github.com/acme/mono", "https://github.com/Acme/dep", True),
        ("https://github.com/acme/mono", URL, False),
        ("/mono", "../dep.git", True),
        ("/mono", "file:///srv/dep.git", True),
        ("/mono", "ssh://git.other.test/dep", True),
        ("/mono", "https://git.corp.other.test/dep", True),
        ("/mono", "https://10.1.2.3/dep", True),
        ("/mono", "https://buildbox/dep", True),
        ("/mono", "https://me:token@github.com/else/dep", True),
    ],
)
def test_which_addresses_look_private(internal, url, private):
    sides = {"public": {"url": "https://github.com/acme/widgets"}, "internal": {"url": internal}}
    config = MirrorConfig.model_validate(
        {"version": 1, "public_submodules": "https://open.acme.test", **sides}
    )
    assert is_private_address(url, config) == private


def test_a_submodule_goes_out_with_its_own_entry_alone_and_imports_leave_that_at_the_root(world):
    others = entry("zeus", "../zeus") + entry(f"{FOLDER}/corp/zeus", "../zeus")
    world.internal.commit({"/.gitmodules": others, "/zeus": GITLINK, "corp/zeus": GITLINK})
    world.internal.commit(
        {"/.gitmodules": others + entry(f"{FOLDER}/lib/dep", URL), "lib/dep": GITLINK}, "Add"
    )
    world.land(world.pull(1, {"a": "a\n"}))
    assert world.public.files()[".gitmodules"] == entry("src/dep", URL)
    assert ".gitmodules" not in world.internal.files()

    world.internal.commit({"/.gitmodules": others + entry(f"{FOLDER}/lib/dep", URL + "2")}, "Move dep")
    world.internal.commit({"b": "b\n"})
    world.mirror.export()
    assert world.public.subjects()[1::2] == ["Add", "Move dep"]
    both = entry("src/dep", URL + "2") + entry("more", "../more")
    world.land(world.pull(2, {".gitmodules": both, "more": GITLINK}))
    assert world.public.files()[".gitmodules"] == both
    assert world.open("cold").verify().differences == ()
    assert "zeus" not in world.public.everything()


def test_a_private_address_is_refused_until_it_is_replaced(world):
    world.internal.commit({"/.gitmodules": entry(f"{FOLDER}/dep", "../zeus"), "dep": GITLINK})
    assert "submodule dep may be private" in str(world.refused(Refusal.LEAK, world.mirror.export))
    world.configure(transforms=[*SETTINGS["transforms"], {"replace": {"internal": "../zeus", "public": URL}}])
    world.mirror.export()
    assert world.public.files()[".gitmodules"] == entry("dep", URL)


def test_the_folders_own_file_may_not_name_an_internal_only_submodule(world):
    world.internal.commit({".gitmodules": entry("corp/zeus", URL), "corp/zeus": GITLINK})
    assert "internal-only corp/zeus" in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_a_link_out_of_the_folder_is_refused(world):
    world.internal.commit({"lib/readme": ("120000", "../README.md")})
    world.mirror.export()
    world.internal.commit({"lib/plan": ("120000", "x/../../../zeus/plan")})
    assert "src/plan leads out" in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_a_glob_for_a_folders_contents_hides_a_submodule_there(world):
    world.configure(internal_only=["corp/**", "zeus/**"])
    world.internal.commit({"/.gitmodules": entry(f"{FOLDER}/zeus", URL), "zeus": GITLINK})
    assert world.mirror.export().commits == ()

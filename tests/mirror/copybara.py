"""Real Copybara, set up to do what the test mirror does. The benchmark uses it too."""

import os
import subprocess

from tests.mirror.world import FOLDER

_WORKFLOW = """
core.workflow(
    name = "default",
    mode = "ITERATIVE",
    origin = git.origin(url = "file://{internal}", ref = "main"),
    destination = git.destination(url = "file://{public}", fetch = "main", push = "main"),
    origin_files = glob(["{folder}/**"], exclude = ["{folder}/corp/**"]),
    destination_files = glob(["**"], exclude = [".github/**"]),
    authoring = authoring.pass_thru("Team <team@project.test>"),
    transformations = [
        core.move("{folder}", ""),
        core.replace(
            before = "${{block}}",
            after = "",
            multiline = True,
            regex_groups = {{"block": r"(?m)^.*BEGIN-INTERNAL[\\w\\W]*?END-INTERNAL.*\\n"}},
        ),
        core.replace(before = "corp.widgets", after = "widgets", paths = glob(["**.py"])),
        core.move("lib", "src"),
        {more}
        core.verify_match(regex = r"corp\\.example", verify_no_match = True),
    ],
)
"""


def environment(program, home):
    (home / ".gitconfig").write_text("[user]\nname = Copybara\nemail = copybara@company.test\n")
    paths = {"CONDA_PREFIX": str(program.parents[1]), "PATH": f"{program.parent}:{os.environ['PATH']}"}
    return os.environ | paths | {"HOME": str(home), "LC_ALL": "C.UTF-8"}


class Copybara:
    def __init__(self, program, root, internal, public, more=""):
        self._root = root
        root.mkdir()
        (root / "copy.bara.sky").write_text(
            _WORKFLOW.format(internal=internal, public=public, folder=FOLDER, more=more)
        )
        self.command = [str(program), "migrate", str(root / "copy.bara.sky"), "--ignore-noop"]
        self.command += ["--output-root", str(root / "cache")]
        self.env = environment(program, root)

    def export(self, *, init=False):
        first = ["--init-history", "--force"] * init
        done = subprocess.run(
            [*self.command, *first], cwd=self._root, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]

import ast
import io
import sys
import zipfile
from zipimport import zipimporter

from bot.jobs.inputs.job import harness


def test_what_is_sent_to_a_job_needs_only_python_3_10_and_its_library():
    archive = zipfile.ZipFile(io.BytesIO(harness("remote")))
    imported = set()
    for name in archive.namelist():
        for node in ast.parse(archive.read(name), feature_version=(3, 10)).body:
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"pullwright_harness"}


def test_a_local_job_starts_from_bytecode(tmp_path):
    (path := tmp_path / "harness.pyz").write_bytes(harness("piped", compiled=True))
    assert zipimporter(f"{path}/pullwright_harness").get_filename("piped").endswith("piped.pyc")

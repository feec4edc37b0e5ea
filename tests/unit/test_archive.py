import subprocess
import sys
import sysconfig
import zipfile

from ansible_collections.airlock.sandbox.plugins.plugin_utils import archive

# With no site folder but the dependencies', so that nothing comes from the checkout or from Ansible.
IMPORT_ALL = """
import importlib, pathlib, sys
release, dependencies = sys.argv[1:]
sys.path += [release, dependencies]
sys.modules["ansible"] = None
for path in pathlib.Path(release).glob("airlock/**/[!_]*.py"):
    importlib.import_module(".".join(path.relative_to(release).with_suffix("").parts))
"""


def test_the_archive_is_reproducible_and_holds_all_that_the_host_imports(tmp_path):
    (tmp_path / "release.zip").write_bytes(archive.build())
    with zipfile.ZipFile(tmp_path / "release.zip") as bundle:
        assert {(entry.date_time, entry.compress_type) for entry in bundle.infolist()} == {((1980, 1, 1, 0, 0, 0), 0)}
        bundle.extractall(tmp_path / "release")
    assert archive.build() == (tmp_path / "release.zip").read_bytes()
    command = [sys.executable, "-I", "-S", "-c", IMPORT_ALL, tmp_path / "release", sysconfig.get_path("purelib")]
    subprocess.run(command, check=True)

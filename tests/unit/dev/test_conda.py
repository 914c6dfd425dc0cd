"""The installer, against a channel on disk that offers one program."""

import io
import json
import subprocess
import sys
import tarfile

import pytest


@pytest.fixture
def install(tmp_path):
    record = {"name": "greeter", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/greeter", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths), "bin/greeter": "hello"}
    channel, archive = tmp_path / "channel", "greeter-1.0-0.tar.bz2"
    (channel / "noarch").mkdir(parents=True)
    (channel / "noarch" / "repodata.json").write_text(json.dumps({"packages": {archive: record}}))
    with tarfile.open(channel / "noarch" / archive, "w:bz2") as package:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            package.addfile(member, io.BytesIO(text.encode()))

    def install(spec):
        prefix = tmp_path / "programs" / "greeter"
        command = [sys.executable, "-m", "app.dev.conda", "--channel", channel.as_uri(), spec, prefix]
        return subprocess.run(command, capture_output=True, text=True)

    return install


def test_package_is_installed_into_the_prefix(install, tmp_path):
    result = install("greeter=1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert (tmp_path / "programs" / "greeter" / "bin" / "greeter").read_text() == "hello"


def test_package_that_is_not_on_offer_is_named_in_one_line(install):
    result = install("greeter=2")
    [line] = result.stdout.splitlines()
    assert result.returncode == 1
    assert "greeter 2" in line

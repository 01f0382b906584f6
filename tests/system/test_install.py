"""The ways to get ralph: ralph.sh, a wheel, and git+file://. These need the package index."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import PROMISE, ROOT


@pytest.fixture
def installer(empty):
    """pip keeps this machine's settings, by which it finds its index."""

    def install(*argv):
        done = subprocess.run([sys.executable, "-m", "pip", *argv], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return install


@pytest.fixture
def source(empty):
    unwanted = shutil.ignore_patterns(".*", "tests", "__pycache__", "dist")
    shutil.copytree(ROOT, empty.dir, ignore=unwanted, dirs_exist_ok=True)
    empty.commit({})
    return empty


def test_the_demo_refuses_a_false_promise_and_shows_the_notes(empty):
    env = {"TMPDIR": str(empty.seen), "RALPH_SANDBOX": None}
    text = empty.call(ROOT / "ralph.sh", "demo", env=env).stdout
    for words in ("scripted agent", "promised, but the gate", "done after 3", "Notes (ralph):"):
        assert words in text
    [directory] = empty.seen.glob("ralph-demo-*")
    assert "round 3 of demo" in empty.ralph("why", "slug.py:8", cwd=directory).stdout
    empty.call("python", "-m", "unittest", cwd=directory)


def test_ralph_sh_is_ralph_run_from_anywhere_and_through_a_symlink(project):
    (project.bin / "inner").symlink_to(os.path.relpath(ROOT / "ralph.sh", project.bin))
    (project.bin / "loop").symlink_to(project.bin / "inner")
    project.commit({"click.py": "raise SystemExit('shadowed')"})
    assert "done after 1" in project.call("loop", *project.agent(PROMISE)).stdout
    assert "done after 1" in project.call("loop", "status").stdout
    assert "Did you mean status" in project.call("loop", "stauts", code=2).stderr


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_elsewhere_the_demo_runs(source, installer, way):
    target, what = source.base / "installed", f"git+file://{source.dir}"
    if way == "wheel":
        installer("wheel", "--no-deps", "-w", str(source.seen), str(source.dir))
        what = str(next(source.seen.glob("*.whl")))
    installer("install", "--no-deps", "--target", str(target), what)
    shutil.rmtree(source.dir)
    env = {
        "PATH": f"{target}/bin:{source.env['PATH']}",
        "PYTHONPATH": str(target),
        "TMPDIR": str(source.seen),
    }
    where = "import ralph_git.templates as t; print(t.BUNDLE)"
    assert str(target) in source.call("python", "-c", where, env=env, cwd=source.base).stdout
    for command in (["ralph"], ["git", "ralph"]):
        assert "done after 3" in source.call(*command, "demo", env=env, cwd=source.base).stdout

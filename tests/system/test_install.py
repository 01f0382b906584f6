"""The ways to get ralph: ralph.sh, a wheel, and git+file://. These need the package index."""

import os
import re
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


def test_the_demo_refuses_a_changed_test_and_accepts_the_real_fix(empty):
    env = {"TMPDIR": str(empty.seen), "RALPH_SANDBOX": None}
    text = empty.call(ROOT / "ralph.sh", "demo", env=env).stdout
    assert re.search(r"(?s)scripted agent.*WAIT  the baseline tests.*not done.*done after 3", text)
    [directory] = empty.seen.glob("ralph-demo-*")
    assert "round 3 of demo" in empty.ralph("why", "slug.py:8", cwd=directory).stdout
    assert "Notes (ralph):" in empty.call("git", "log", cwd=directory).stdout
    assert "creme-brulee" in (directory / "test_slug.py").read_text()
    empty.call("python", "-m", "unittest", cwd=directory)


@pytest.mark.parametrize(
    ("uv_status", "installers"), [(0, ["uv"]), (1, ["uv", "pip"]), (None, ["pip"])]
)
def test_the_first_use_installs_with_uv_or_else_with_pip(source, uv_status, installers):
    used = source.seen / "used"
    python = f"""[ "$2" != pip ] || {{ echo pip >> {used}; echo "Collecting click==8"; }}"""
    programs = {source.dir / ".venv/bin/python": python}
    if uv_status is not None:
        programs[source.bin / "uv"] = f"echo uv >> {used}; exit {uv_status}"
    for file, text in programs.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)
    env = {"PATH": f"{source.bin}:/usr/bin:/bin"}
    first, again = (source.call("scripts/setup", "requirements.lock", env=env) for _ in range(2))
    assert used.read_text().split() == installers
    assert ("click" in first.stderr) == ("pip" in installers)
    assert not (first.stdout or again.stderr)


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

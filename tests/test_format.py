"""What earlier versions stored opens whole. Never rewrite data/format-1; add to it."""

import json
import shutil

import pytest
from harness import DATA, PROMISE

STORED = DATA / "format-1"


@pytest.fixture
def old(empty):
    empty.git("fetch", "-q", "--update-head-ok", STORED / "repository.bundle", "refs/*:refs/*")
    empty.git("reset", "-q", "--hard")
    shutil.copytree(STORED / "archive", empty.dir / ".ralph/archive")
    return empty


def test_format_1_reads_as_it_did(old):
    for command, expected in json.loads((STORED / "expected.json").read_text()).items():
        found = old.json(*command.split())
        for now, then in zip(
            *(x if isinstance(x, list) else [x] for x in (found, expected)), strict=True
        ):
            assert {key: now[key] for key in then} == then
    assert "You are round 2" in old.ralph("show", 2).stdout
    assert "constraint: rule 3" in old.ralph("why", "file3.txt:1").stdout


def test_format_1_can_be_undone_and_continued(old):
    old.ralph("rollback", "--undo")
    assert old.read("uncommitted") == "mine\n"
    old.run([f"echo '- [x] Task' > PRD.md; {PROMISE}"], "--resume", "-n", 9, "--allow-dirty")
    assert "rule 1" in old.prompt(6) and "F1: Mind the gap" in old.prompt(6)


def test_a_newer_format_is_refused(project):
    root = project.git("commit-tree", "HEAD^{tree}", "-m", "ralph journal", "-m", "Ralph-Format: 2")
    entry = project.git("commit-tree", "HEAD^{tree}", "-p", root, "-m", "new", "-m", '{"at": 1}')
    project.git("update-ref", "refs/ralph/runs/future", entry)
    project.refused("log", says=["format 2", "Upgrade"])

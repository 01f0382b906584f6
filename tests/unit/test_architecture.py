"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from collections import Counter

from harness import ROOT

PACKAGE = ROOT / "ralph_git"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}
del SOURCES["gate/runners/probe_files/python/sitecustomize.py"]  # runs in the project's Python


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


def test_no_two_classes_share_a_name():
    nodes = (node for text in SOURCES.values() for node in ast.walk(ast.parse(text)))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert "Run" in names and [name for name, count in names.items() if count > 1] == []


def test_only_the_git_package_uses_a_repositorys_libgit2_handle():
    assert {name.partition("/")[0] for name in files_with(r"\.libgit2\b")} == {"git"}


def test_only_entry_points_change_the_state_of_the_process():
    changes = r"chdir\(|os\.environ(\.(update|pop|clear)|\[.*\] =)|signal\.signal\("
    assert files_with(changes) == {
        *("cli/cron.py", "cli/demo.py", "interrupts.py", "workers/worker.py"),
        *("cli/hook.py", "integrations/plugin/session.py"),  # in a hook's process
    }


def test_the_files_that_the_architecture_page_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+\.(?:py|j2)|[\w/.]+\.md\.j2)`", text))
    assert named and [n for n in named if not ((PACKAGE / n).exists() or (ROOT / n).exists())] == []

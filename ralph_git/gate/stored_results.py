"""Keeping each test's outcome in git, where equal results take no more room."""

import zlib
from collections import defaultdict
from functools import lru_cache, partial

import msgspec

from ralph_git.gate.runners.results import MAX_REPORT_BYTES, Outcomes
from ralph_git.git import commits, trees
from ralph_git.git.pins import Pins
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import RESULTS_SUBJECT, TestRun, Verdict

_FILES = 64  # for a large suite, so that a test with a new outcome rewrites only a small file
_LARGE_SUITE = 1000  # tests


def save(repo: Repo, pins: Pins, outcomes: Outcomes) -> str:
    """Write the outcomes as a commit, which stays pinned until a journal refers to it."""
    return pins.add(partial(_write, repo, outcomes)) if outcomes else ""


def load(repo: Repo, tests: TestRun | None) -> Outcomes:
    """Return the outcomes. Callers share the result, and must not change it."""
    return _read(repo, repo.tree_of(tests.outcomes)) if tests and tests.outcomes else {}


def of_check(repo: Repo, verdict: Verdict | None, command: str) -> Outcomes:
    result = verdict.result_of("verify", command) if verdict else None
    return load(repo, result.tests if result else None)


def of_verdict(repo: Repo, verdict: Verdict) -> Outcomes:
    """Return the outcomes of all checks together."""
    return {id: test for check in verdict.checks for id, test in load(repo, check.tests).items()}


def _write(repo: Repo, outcomes: Outcomes) -> str:
    count = _FILES if len(outcomes) > _LARGE_SUITE else 1
    parts: dict[int, Outcomes] = defaultdict(dict)
    for id in sorted(outcomes):
        parts[zlib.crc32(id.encode()) % count][id] = outcomes[id]
    files = {f"{n}.json": trees.new_file(repo, msgspec.json.encode(parts[n])) for n in parts}
    tree = trees.edit(repo, repo.empty_tree, files)
    return commits.write(repo, tree, [], f"{RESULTS_SUBJECT}\n")


@lru_cache(maxsize=8)
def _read(repo: Repo, tree: str) -> Outcomes:
    outcomes: Outcomes = {}
    for file in trees.changes(repo, repo.empty_tree, tree):
        outcomes |= msgspec.json.decode(
            trees.content(repo, file.new, MAX_REPORT_BYTES), type=Outcomes
        )
    return dict(sorted(outcomes.items()))

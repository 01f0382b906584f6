"""Finding the edits that the agent may not make: to frozen files, and some edits of the plan."""

from typing import NamedTuple

from ralph_git.gate.globs import glob_matcher
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import GateSpec
from ralph_git.plans.plan import forbidden_edit_reason
from ralph_git.text import join_names


class Tampering(NamedTuple):
    paths: list[str]
    reason: str


def find_tampering(repo: Repo, spec: GateSpec, before: str, after: str) -> Tampering:
    is_protected = glob_matcher(spec.settings.protect, spec.directory)
    changed, frozen = trees.changed_paths(repo, before, after), (*spec.frozen, *spec.agent_settings)
    paths = [p for p in changed if p != spec.plan and (p in frozen or is_protected(p))]
    reasons = [f"{join_names(paths)} may not change"] if paths else []
    if spec.plan in changed:
        old, new = (trees.read(repo, tree, spec.plan) for tree in (before, after))
        if reason := forbidden_edit_reason(old, new, spec.plan):
            paths.append(spec.plan)
            reasons.append(f"in {spec.plan}, {reason}")
    return Tampering(paths, "; ".join(reasons))

"""Finding the edits that the agent may not make: to frozen files, and some edits of the plan."""

import posixpath
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.globs import glob_matcher
from ralph_git.model.verdict import GateSpec
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import compare, fair_part, unfair_edit_reason
from ralph_git.text import decode, encode_like, join_names

_MAX_CANDIDATES = 20  # new files that may be the moved plan


class Tampering(NamedTuple):
    paths: list[str]
    reason: str
    fair_plan: bytes = b""  # if the plan is among the paths: what to keep of its edit
    moved_plan: str = ""  # where a finished plan now is, which is no tampering


def find_tampering(repo: Repo, spec: GateSpec, before: str, after: str) -> Tampering:
    is_protected = glob_matcher(spec.settings.protect, spec.directory)
    changed, frozen = trees.changed_paths(repo, before, after), (*spec.frozen, *spec.agent_settings)
    paths = [p for p in changed if p != spec.plan and (p in frozen or is_protected(p))]
    plan = _plan_edit(repo, spec.plan, before, after) if spec.plan in changed else Tampering([], "")
    reasons = (f"{join_names(paths)} may not change" if paths else "", plan.reason)
    return plan._replace(paths=paths + plan.paths, reason="; ".join(filter(None, reasons)))


def _plan_edit(repo: Repo, plan: str, before: str, after: str) -> Tampering:
    old, moved = trees.read(repo, before, plan), _moved_to(repo, plan, before, after)
    try:
        old_text, new_text = decode(old, plan), decode(trees.read(repo, after, moved or plan), plan)
    except RalphError as error:
        return Tampering([plan], f"in {plan}, it was left unreadable: {error.first_line}", old)
    reason = unfair_edit_reason(old_text, new_text, plan)
    if moved and not reason and any(item.is_open for item in parse_plan(new_text, plan)):
        reason = "tasks are open, so it may not move yet"
    if not reason:
        return Tampering([], "", moved_plan=moved)
    fair = fair_part(old_text, new_text, plan)
    return Tampering(
        [plan], f"in {plan}, {reason}", old if fair == old_text else encode_like(old, fair)
    )


def _moved_to(repo: Repo, plan: str, before: str, after: str) -> str:
    """If the plan is gone, return the new file that has most of its tasks."""
    if trees.find(repo, after, plan):
        return ""
    name, ending = posixpath.basename(plan), posixpath.splitext(plan)[1]
    new = (c.path for c in trees.changes(repo, before, after) if c.new and c.path.endswith(ending))
    for path in islice(sorted(new, key=lambda path: name not in path), _MAX_CANDIDATES):
        with suppress(RalphError):
            old_text, text = (
                decode(trees.read(repo, *at), plan) for at in ((before, plan), (after, path))
            )
            changes = compare(parse_plan(old_text, plan), parse_plan(text, plan))
            if len(changes.pairs) > len(changes.lost):
                return path
    return ""

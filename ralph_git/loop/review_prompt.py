"""What a review is given: its prompt and its files. Neither has the agent's notes."""

from ralph_git import templates
from ralph_git.agents import registry
from ralph_git.gate.claim import Claim
from ralph_git.gate.plan_check import read_plan
from ralph_git.git import trees
from ralph_git.globs import glob_matcher
from ralph_git.loop.review_points import may_be_cleared
from ralph_git.model.journal import Feedback
from ralph_git.model.verdict import Verdict
from ralph_git.text import head_and_tail, join_names, relative_to
from ralph_git.workspace.dependencies import is_generated_lock
from ralph_git.workspace.lending import INSTRUCTIONS

_MAX_DIFF = 120_000  # characters; the reviewer can read the rest with git
_MAX_PLAN = 30_000


def review_prompt(claim: Claim, verdict: Verdict, feedback: list[Feedback], is_retry: bool) -> str:
    spec, repo, earlier = claim.spec, claim.place.repo, verdict.review
    since = earlier.tree if earlier else spec.baseline.tree
    found = spec.baseline.found
    unchecked = (*found.untested, *found.without_checks) if found else ()
    return templates.render(
        "review.md.j2",
        goal=spec.goal,
        plan_file=spec.plan and relative_to(spec.plan, spec.directory),
        plan=head_and_tail(read_plan(repo, spec, verdict.tree).decode(errors="replace"), _MAX_PLAN),
        feedback=feedback,
        verdict=verdict,
        checks=[check for check in verdict.checks if check.kind in ("verify", "metric")],
        unchecked_parts=join_names(part.label for part in unchecked),
        services=spec.settings.service,
        doubts=[doubt for doubt in may_be_cleared(verdict.doubts) if not doubt.granted],
        may_clear=not spec.settings.strict,
        earlier=earlier,
        is_retry=is_retry,
        put_back=join_names(_changed_instructions(claim, verdict.tree)),
        base=spec.baseline.tree[:12],
        since=since[:12],
        diff=head_and_tail(_diff(claim, since, verdict.tree), _MAX_DIFF),
    )


def tree_for_review(claim: Claim, tree: str) -> str:
    """Return the tree without any change to what an agent CLI obeys, such as notes or hooks."""
    repo, start, paths = (
        claim.place.repo,
        claim.spec.baseline.tree,
        _changed_instructions(claim, tree),
    )
    return claim.place.pins.add(lambda: trees.copy_paths(repo, tree, start, paths))


def _changed_instructions(claim: Claim, tree: str) -> list[str]:
    settings = (name for paths in registry.all_agent_paths() for name in paths.project)
    is_obeyed = glob_matcher((*INSTRUCTIONS, *(f"**/{name}" for name in settings)), "")
    changed = trees.changed_paths(claim.place.repo, claim.spec.baseline.tree, tree)
    return list(filter(is_obeyed, changed))


def _diff(claim: Claim, old: str, new: str) -> str:
    """Leave out the plan, which it has, and lock files, which would crowd out the code."""
    repo, paths = claim.place.repo, trees.changed_paths(claim.place.repo, old, new)
    left_out = [*filter(is_generated_lock, paths), *claim.spec.input_files]
    shown = claim.place.pins.add(lambda: trees.copy_paths(repo, new, old, left_out))
    return trees.diff(repo, old, shown)

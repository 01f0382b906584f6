"""`ralph skills distill`: from failures to a skill, kept only if it wins on held-out tasks."""

import random
from contextlib import suppress
from typing import NamedTuple

from ralph_git import guidance
from ralph_git.errors import AgentFailed, Refusal
from ralph_git.evolve import candidate as candidates
from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.evaluator import AT_FIRST_TRY, mean_score, score
from ralph_git.evolve.rollout import BUILT
from ralph_git.evolve.search import MINIBATCH, Search
from ralph_git.memory.reply import tagged
from ralph_git.templates import render
from ralph_git.text import one_line, shorten

_FRONTIER = 3
_LARGEST_SKILL = 100_000  # characters, with its scripts
_REMEMBERED_IDEAS = 40


class Idea(NamedTuple):
    name: str
    proposal: str
    verdict: str = ""


class _Member(NamedTuple):
    candidate: Candidate
    score: float


def distill(search: Search, iterations: int) -> Candidate:
    evaluator, dice = search.evaluator, random.Random(search.seed)
    # Fixed when a search first begins, so that it asks the same questions if it is started again.
    earlier = evaluator.cache.every("idea-", Idea)
    ideas = evaluator.cache.once(f"known-{search.name}", list[Idea], lambda: list(earlier))
    frontier, asked, unusable = [_Member(search.start, 0)], 0, 0
    with suppress(OutOfBudget):
        frontier = [_validated(search, search.start)]
        search.record(
            search.start, [], "The skills at the start", f"validation {frontier[0].score:.3f}"
        )
        for turn in range(iterations):
            parent = frontier[turn % len(frontier)]
            if not (records := _failures(search, parent.candidate, dice)):
                continue
            asked += 1
            if not (idea := _propose(search, parent.candidate, records, ideas)):
                unusable += 1
                continue
            child, idea = _try(search, parent, idea)
            ideas.append(idea)
            evaluator.cache.put(f"idea-{search.name}-{turn}", idea)
            if child:
                frontier = sorted([*frontier, child], key=lambda member: -member.score)[:_FRONTIER]
    if asked and unusable == asked:
        raise AgentFailed(
            "the proposer gave no usable proposal.",
            "It must answer with a <name> and a <proposal> tag. Try another --reflect-model.",
        )
    return frontier[0].candidate


def _validated(search: Search, candidate: Candidate) -> _Member:
    return _Member(candidate, mean_score(search.evaluator.run(candidate, search.splits.validation)))


def _failures(search: Search, parent: Candidate, dice: random.Random) -> list[dict[str, object]]:
    training = search.splits.training
    batch = dice.sample(training, min(MINIBATCH, len(training)))
    pairs = zip(batch, search.evaluator.run(parent, batch), strict=True)
    return [{"task": task, "result": each} for task, each in pairs if score(each) < AT_FIRST_TRY]


def _propose(
    search: Search, parent: Candidate, records: list[dict[str, object]], ideas: list[Idea]
) -> Idea | None:
    present = {
        n: candidates.skill_files(parent, n)["SKILL.md"] for n in candidates.skill_names(parent)
    }
    question = render(
        "evolve/propose.md.j2", records=records, skills=present, ideas=ideas[-_REMEMBERED_IDEAS:]
    )
    said = search.evaluator.ask("propose", question).message
    name, proposal = tagged(said, "name"), shorten(tagged(said, "proposal"), 4000)
    if guidance.is_skill_name(name) and proposal:
        return Idea(name, proposal)
    search.say(f"the proposer gave no usable proposal: {one_line(said, 80)}")
    return None


def _try(search: Search, parent: _Member, idea: Idea) -> tuple[_Member | None, Idea]:
    """The builder sees the proposal and the skill, never a task, so no answer can reach it."""
    present = candidates.skill_files(parent.candidate, idea.name)
    question = render("evolve/build.md.j2", idea=idea, folder=BUILT, is_edit=bool(present))
    built = search.evaluator.ask("build", question, {BUILT + p: t for p, t in present.items()})
    files = {path: data.decode(errors="surrogateescape") for path, data in built.files.items()}
    if fault := _fault(idea.name, files):
        search.say(f"{idea.name} is dropped: {fault}")
        return None, idea._replace(verdict=f"dropped: {fault}")
    child = _validated(search, candidates.with_skill(parent.candidate, idea.name, files))
    is_kept = child.score > parent.score
    verdict = (
        f"{'kept' if is_kept else 'dropped'}, validation {parent.score:.3f} -> {child.score:.3f}"
    )
    title = f"{'Edit' if present else 'Add'} the skill {idea.name}\n\n{idea.proposal}"
    search.record(child.candidate, [parent.candidate], title, verdict)
    return child if is_kept else None, idea._replace(verdict=verdict)


def _fault(name: str, files: dict[str, str]) -> str:
    if sum(map(len, files.values())) > _LARGEST_SKILL:
        return "it is too large"
    try:
        guidance.parse_skill(files.get("SKILL.md", ""), name)
    except Refusal as refusal:
        return str(refusal).partition("\n")[0]
    return ""

"""`ralph skills distill`: from failures to a skill, kept only if it wins on held-out tasks."""

import random
from contextlib import suppress
from typing import NamedTuple

from ralph_git.errors import AgentError, RalphError
from ralph_git.evolve import candidate as candidates
from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.dataset import id_of
from ralph_git.evolve.rollout import FIRST_TRY_SCORE, SKILL_FOLDER, mean_score, score
from ralph_git.evolve.search import MINIBATCH, Search
from ralph_git.loop.reply import last_tag
from ralph_git.memory import instructions
from ralph_git.templates import render
from ralph_git.text import one_line, says_nothing, shorten

_FRONTIER_SIZE = 3
_MAX_SKILL = 100_000  # characters, with its scripts
_MAX_IDEAS_SHOWN = 40
_NO_IDEA = "none"


class Idea(NamedTuple):
    name: str
    proposal: str
    status: str = ""
    sources: tuple[str, ...] = ()  # the ids of the tasks that it, or its score, may have come from


class _Scored(NamedTuple):
    candidate: Candidate
    score: float


def distill(search: Search, iterations: int) -> Candidate:
    evaluator, rng, ideas = search.evaluator, random.Random(search.seed), _earlier_ideas(search)
    seen = {id_of(task) for task in (*search.splits.training, *search.splits.validation)}
    sources = tuple(sorted(seen.union(*(idea.sources for idea in ideas))))
    frontier, asked, unusable = [_Scored(search.start, 0)], 0, 0
    with suppress(OutOfBudget):
        frontier = [_validated(search, search.start)]
        search.record(
            search.start, [], "The skills at the start", f"validation {frontier[0].score:.3f}"
        )
        for turn in range(iterations):
            parent = frontier[turn % len(frontier)]
            if not (records := _failures(search, parent.candidate, rng)):
                continue
            asked += 1
            if not (idea := _propose(search, parent.candidate, records, ideas)):
                unusable += 1
                continue
            if idea.name == _NO_IDEA:
                search.log("the proposer sees no skill that would help")
                continue
            child, idea = _build_and_score(search, parent, idea)
            ideas.append(idea)
            evaluator.cache.put(f"idea-{search.name}-{turn}", idea._replace(sources=sources))
            if child:
                best_first = sorted([*frontier, child], key=lambda scored: -scored.score)
                frontier = best_first[:_FRONTIER_SIZE]
    if asked and unusable == asked:
        raise AgentError(
            "the proposer gave no usable proposal.",
            "It must answer with a <name> and a <proposal> tag. Try another --reflect-model.",
        )
    if not asked:
        search.log_nothing_to_learn()
    return frontier[0].candidate


def _earlier_ideas(search: Search) -> list[Idea]:
    """Return the ideas that lost in other searches, but for any that has seen a test task.

    They are cached when a search first begins, so that it asks the same questions if it is resumed.
    """
    cache, test = search.evaluator.cache, set(map(id_of, search.splits.test))
    every = cache.with_prefix("idea-", Idea)
    known = cache.get_or_create(f"known-{search.name}", list[Idea], lambda: list(every))
    lost = (idea for idea in known if idea.status.startswith("dropped"))
    return [idea for idea in lost if idea.sources and test.isdisjoint(idea.sources)]


def _validated(search: Search, candidate: Candidate) -> _Scored:
    return _Scored(candidate, mean_score(search.evaluator.run(candidate, search.splits.validation)))


def _failures(search: Search, parent: Candidate, rng: random.Random) -> list[dict[str, object]]:
    training = search.splits.training
    batch = rng.sample(training, min(MINIBATCH, len(training)))
    pairs = zip(batch, search.evaluator.run(parent, batch), strict=True)
    return [{"task": task, "result": each} for task, each in pairs if score(each) < FIRST_TRY_SCORE]


def _propose(
    search: Search, parent: Candidate, records: list[dict[str, object]], ideas: list[Idea]
) -> Idea | None:
    present = {
        n: candidates.skill_files(parent, n)["SKILL.md"] for n in candidates.skill_names(parent)
    }
    question = render(
        "evolve/propose.md.j2", records=records, skills=present, ideas=ideas[-_MAX_IDEAS_SHOWN:]
    )
    answer = search.evaluator.ask("propose", question).message
    name, proposal = last_tag(answer, "name"), shorten(last_tag(answer, "proposal"), 4000)
    if name and says_nothing(name):
        return Idea(_NO_IDEA, "")
    if instructions.is_skill_name(name) and proposal:
        return Idea(name, proposal)
    search.log(f"the proposer gave no usable proposal: {one_line(answer, 80)}")
    return None


def _build_and_score(search: Search, parent: _Scored, idea: Idea) -> tuple[_Scored | None, Idea]:
    """Build a skill and validate it. The builder sees no task, so it cannot copy an answer."""
    present = candidates.skill_files(parent.candidate, idea.name)
    question = render("evolve/build.md.j2", idea=idea, folder=SKILL_FOLDER, is_edit=bool(present))
    built = search.evaluator.ask(
        "build", question, {SKILL_FOLDER + p: t for p, t in present.items()}
    )
    files = {path: data.decode(errors="surrogateescape") for path, data in built.files.items()}
    if problem := _skill_problem(idea.name, files):
        search.log(f"{idea.name} is dropped: {problem}")
        return None, idea._replace(status=f"dropped: {problem}")
    child = _validated(search, candidates.with_skill(parent.candidate, idea.name, files))
    is_kept = child.score > parent.score
    outcome = "kept" if is_kept else "dropped"
    status = f"{outcome}, validation {parent.score:.3f} -> {child.score:.3f}"
    title = f"{'Edit' if present else 'Add'} the skill {idea.name}\n\n{idea.proposal}"
    search.record(child.candidate, [parent.candidate], title, status)
    return child if is_kept else None, idea._replace(status=status)


def _skill_problem(name: str, files: dict[str, str]) -> str:
    if sum(map(len, files.values())) > _MAX_SKILL:
        return "it is too large"
    try:
        instructions.parse_skill(files.get("SKILL.md", ""), name)
    except RalphError as error:
        return error.first_line
    return ""

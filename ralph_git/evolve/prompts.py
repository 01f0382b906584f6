"""`ralph evolve`: GEPA over the parts of the round's instructions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from ralph_git.errors import AgentError
from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate, fingerprint
from ralph_git.evolve.rollout import FIRST_TRY_SCORE, RolloutResult, score
from ralph_git.evolve.search import MINIBATCH, Search
from ralph_git.loop.reply import last_tag
from ralph_git.memory import instructions
from ralph_git.model.task import Task
from ralph_git.templates import render

MAX_PART = 3000  # characters; each is paid for in every round
_MAX_UNUSABLE = 3  # answers from the reflector without a usable text
Parts = dict[str, str]
Batch = EvaluationBatch[tuple[Task, RolloutResult], RolloutResult]


def evolve(search: Search) -> Candidate:
    adapter, splits = _GepaAdapter(search), search.splits
    result: Any = optimize(
        seed_candidate={
            part: search.start[instructions.part_file(part)].strip() for part in instructions.PARTS
        },
        trainset=splits.training,
        valset=splits.validation,
        adapter=cast(Any, adapter),
        reflection_minibatch_size=min(MINIBATCH, len(splits.training)),
        perfect_score=FIRST_TRY_SCORE,
        use_merge=True,
        merge_val_overlap_floor=min(5, len(splits.validation)),
        # It counts repeats too, which cost nothing. The hard limit is the evaluator's.
        max_metric_calls=3 * search.evaluator.budget.max_rollouts,
        stop_callbacks=lambda gepa_state: adapter.first_error is not None,
        logger=adapter,
        seed=search.seed,
    )
    if adapter.first_error and not isinstance(adapter.first_error, OutOfBudget):
        raise adapter.first_error
    _record_candidates(search, adapter, result)
    if not adapter.has_reflected:
        search.log_nothing_to_learn()
    elif not search.evaluator.budget.stopped_by:
        search.log("the search ends within its budget, since it mostly repeats rollouts by now")
    scores = [round(score, 6) for score in result.val_aggregate_scores]
    return adapter.as_candidate(result.candidates[scores.index(max(scores))])  # ties: the oldest


def _record_candidates(search: Search, adapter: "_GepaAdapter", result: Any) -> None:
    pool = [adapter.as_candidate(parts) for parts in result.candidates]
    scores = result.val_aggregate_scores
    for index, lineage in enumerate(result.parents):
        if pool[index] in pool[:index] and len(lineage) < 2:
            continue  # gepa can list a candidate twice
        parents = [pool[parent] for parent in lineage if parent is not None]
        is_scored = result.candidates[index] not in adapter.unscored
        status = (
            f"validation {scores[index]:.3f}" if is_scored else "not validated, for lack of budget"
        )
        search.record(pool[index], parents, _commit_subject(pool[index], parents), status)
    for parent, child in adapter.proposed.values():
        if child not in pool:
            status = "dropped after its training batch"
            search.record(child, [parent], _commit_subject(child, [parent]), status)


def _commit_subject(candidate: Candidate, parents: list[Candidate]) -> str:
    if len(parents) != 1:
        return "Merge two lineages" if parents else "The instructions at the start"
    changed = (path for path, text in candidate.items() if parents[0].get(path) != text)
    return f"Rewrite {', '.join(path.rpartition('/')[2] for path in changed)}"


class _GepaAdapter:
    """Connects gepa to the evaluator.

    gepa swallows some errors and loses its result on others. So the first error is kept here, later
    calls do nothing, and the search is then stopped cleanly.
    """

    def __init__(self, search: Search) -> None:
        self._search = search
        self.first_error: Exception | None = None
        self.proposed: dict[str, tuple[Candidate, Candidate]] = {}
        self.unscored: list[Parts] = []
        self.has_reflected, self._unusable = False, 0

    def as_candidate(self, parts: Parts) -> Candidate:
        return self._search.start | {
            instructions.part_file(p): f"{text}\n" for p, text in parts.items()
        }

    def evaluate(self, batch: list[Task], candidate: Parts, capture_traces: bool = False) -> Batch:
        results = [RolloutResult()] * len(batch)
        with self._catching_errors():
            if not self.first_error:
                results = self._search.evaluator.run(self.as_candidate(candidate), batch)
        if self.first_error and batch == self._search.splits.validation:
            self.unscored.append(candidate)
        traces = list(zip(batch, results, strict=True)) if capture_traces else None
        return EvaluationBatch(results, list(map(score, results)), traces)

    def make_reflective_dataset(
        self, candidate: Parts, eval_batch: Batch, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        records = [
            {"task": task, "result": result} for task, result in eval_batch.trajectories or ()
        ]
        return dict.fromkeys(components_to_update, records)

    def propose_new_texts(
        self,
        candidate: Parts,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> Parts:
        """Ask the reflector. gepa's own proposer would take any text between backticks."""
        new = {part: candidate[part] for part in components_to_update}
        with self._catching_errors():
            for part in () if self.first_error else components_to_update:
                new[part] = self._reflect(candidate, part, reflective_dataset[part])
        if candidate | new != candidate:
            parent, child = self.as_candidate(candidate), self.as_candidate(candidate | new)
            if fingerprint(child) not in self.proposed:
                self.proposed[fingerprint(child)] = parent, child
                self._search.log(f"trying a new {' and '.join(f'{part}.md' for part in new)}")
        return new

    def _reflect(self, parts: Parts, part: str, records: Sequence[Mapping[str, Any]]) -> str:
        question = render(
            "evolve/reflect.md.j2", parts=parts, part=part, records=records, longest=MAX_PART
        )
        self.has_reflected = True
        text = last_tag(self._search.evaluator.ask("reflect", question).message, "instructions")
        if 0 < len(text) <= MAX_PART:
            return text
        self._unusable += 1
        if self._unusable >= _MAX_UNUSABLE and not self.proposed:
            raise AgentError(
                f"the reflector made no candidate in {self._unusable} tries.",
                f"It must answer with up to {MAX_PART} characters between <instructions> and "
                "</instructions>. Try another --reflect-model.",
            )
        self._search.log(f"the reflector gave no usable text for {part}.md")
        return parts[part]

    def log(self, message: str) -> None:
        """Drop gepa's progress messages."""

    @contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.first_error = error

"""The one evaluator: candidates on tasks and questions to the reflector, cached and on budget."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import msgspec

from ralph_git import config
from ralph_git.errors import AgentFailed
from ralph_git.evolve import candidate as candidates
from ralph_git.evolve import rollout
from ralph_git.evolve.budget import Budget, OutOfBudget, Share
from ralph_git.evolve.cache import Cache
from ralph_git.evolve.candidate import Candidate, fingerprint
from ralph_git.evolve.rollout import Result, Role, Spec
from ralph_git.history import experiments, trees
from ralph_git.history.repo import Repo
from ralph_git.settings import Layer, Settings, as_layer

FAILED = 0.1  # not 0, on which gepa's merge crashes
AT_FIRST_TRY = 0.95
_ASKING = {"gate.noVerify": True, "loop.maxRounds": 1, "goal.template": "question.j2"}


class Task(NamedTuple):
    name: str
    goal: str
    tree: str
    gate: Layer  # the settings that belong to the task
    directory: str = ""


class _Entry(msgspec.Struct):
    result: Result
    share: Share


def score(result: Result) -> float:
    """The gate first, then fewer rounds, then fewer tokens: in doublings, so noise wins nothing."""
    if not result.verified:
        return FAILED
    doublings = int(math.log2(max(result.usage.tokens / 1000, 1)))
    return round(0.8 + 0.15 / result.rounds + 0.005 * max(1 - doublings / 16, 0), 6)


def mean_score(results: Sequence[Result]) -> float:
    return round(fmean(map(score, results)), 6)


@dataclass
class Evaluator:
    repo: Repo
    agent: Layer  # how rollouts are run: agent, model, cap, sandbox
    reflect_model: str
    budget: Budget
    executor: Executor
    on_result: Callable[[], None]
    fresh: int = 0  # rollouts that were not in the cache
    _seen: dict[str, Result] = field(default_factory=dict)

    @property
    def cache(self) -> Cache:
        return Cache(self.repo.shared("evolve"))

    def run(self, candidate: Candidate, tasks: Sequence[Task]) -> list[Result]:
        guided = (candidates.put_into(self.repo, t.tree, t.directory, candidate) for t in tasks)
        pairs = zip(tasks, guided, strict=True)
        return self._results(
            [self._spec("round", task._replace(tree=tree)) for task, tree in pairs]
        )

    def probe(self, tasks: Sequence[Task]) -> list[Result]:
        """Only the gate runs, which costs nothing."""
        return self._results([self._spec("probe", task) for task in tasks])

    def ask(self, role: Role, question: str, files: dict[str, str] | None = None) -> Result:
        """One session in a repository that has these files and no others."""
        texts = (files or {}) | {"question.j2": "{{ goal }}"}
        tree = trees.edit(self.repo, self.repo.empty_tree, experiments.as_files(self.repo, texts))
        settings = _ASKING | {"agent.model": self.reflect_model or self.agent["agent.model"]}
        return self._results([self._spec(role, Task(role, question, tree, settings))])[0]

    def _spec(self, role: Role, task: Task) -> Spec:
        """Every setting is given, so that nothing comes from the task's own config."""
        agent = self.agent
        if role == "probe":
            agent = {k: v for k, v in agent.items() if k.startswith("sandbox")} | {
                "agent.command": "true"
            }
        settings = config.merge(as_layer(Settings()), agent, task.gate)
        return Spec(role, task.goal, settings, task.tree, task.directory)

    def _results(self, specs: list[Spec]) -> list[Result]:
        keys = [_key(spec) for spec in specs]
        if new := {k: spec for k, spec in zip(keys, specs, strict=True) if k not in self._seen}:
            role = specs[0].role
            share = Share(1, 0) if role == "probe" else self.budget.share(len(new), role == "round")
            self._obtain(new, share, role == "round")
        if any(self._seen[key].is_cut for key in keys):
            raise OutOfBudget("--max-tokens or --max-cost")
        return [self._seen[key] for key in keys]

    def _obtain(self, specs: dict[str, Spec], share: Share, are_rollouts: bool) -> None:
        cached = {key: self._cached(key, share) for key in specs}
        missing = (key for key, result in cached.items() if not result)
        futures = {
            self.executor.submit(rollout.execute, self._sent(specs[k], share)): k for k in missing
        }
        for key, result in cached.items():
            if result:
                self._take(key, result, are_rollouts)
        errors = []
        for future in as_completed(futures):
            result = (
                None if future.cancelled() else msgspec.json.decode(future.result(), type=Result)
            )
            if result and result.error:
                errors.append(result.error)
                for other in futures:
                    other.cancel()
            elif result:
                self.cache.put(futures[future], _Entry(result, share))
                self.fresh += are_rollouts
                self._take(futures[future], result, are_rollouts)
        if errors:
            cure = "Mend that, and give the same command again: it goes on from its cache."
            raise AgentFailed(f"a session could not be scored: {errors[0]}", cure)

    def _cached(self, key: str, share: Share) -> Result | None:
        """One that was cut short is tried again only with more to spend."""
        entry = self.cache.get(key, _Entry)
        if entry and entry.result.is_cut:
            costs = [each.cost or math.inf for each in (share, entry.share)]
            return (
                None
                if share.tokens > entry.share.tokens or costs[0] > costs[1] + 1e-6
                else entry.result
            )
        return entry.result if entry else None

    def _take(self, key: str, result: Result, is_rollout: bool) -> None:
        self._seen[key] = result
        self.budget.charge(result.usage, is_rollout)
        self.on_result()

    def _sent(self, spec: Spec, share: Share) -> bytes:
        settings = spec.settings | {"budget.maxTokens": share.tokens, "budget.maxCost": share.cost}
        packed = experiments.pack(self.repo, spec.tree)
        return msgspec.json.encode(msgspec.structs.replace(spec, settings=settings, packed=packed))


def _key(spec: Spec) -> str:
    """The tree holds both the task's files and the candidate."""
    ignored = ("sandbox.hide", "budget.maxWait")
    settings = {key: value for key, value in spec.settings.items() if key not in ignored}
    return fingerprint([spec.role, spec.goal, spec.tree, spec.directory, settings])

"""The one evaluator: candidates on tasks and questions to the reflector, cached and on budget."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

import msgspec

from ralph_git import config
from ralph_git.errors import AgentFailed
from ralph_git.evolve import candidate as candidates
from ralph_git.evolve import rollout
from ralph_git.evolve.budget import Budget, Share
from ralph_git.evolve.cache import Cache
from ralph_git.evolve.candidate import Candidate, fingerprint
from ralph_git.evolve.rollout import Result, Role, Spec
from ralph_git.history import experiments
from ralph_git.history.repo import Repo
from ralph_git.settings import Layer, Settings, as_layer
from ralph_git.text import one_line

FAILED = 0.1  # not 0, on which gepa's merge crashes
AT_FIRST_TRY = 0.95
_ASKING = {"gate.noVerify": True, "loop.maxRounds": 1, "goal.template": "question.j2"}


class Task(NamedTuple):
    name: str
    goal: str
    tree: str
    gate: Layer  # the settings that belong to the task
    directory: str = ""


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
    at_once: int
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
        return self._results([self._spec("probe", task._replace(goal="Probe")) for task in tasks])

    def ask(self, role: Role, question: str, files: dict[str, str] | None = None) -> Result:
        """One session in a repository that has these files and no others."""
        texts = (files or {}) | {"question.j2": "{{ goal }}"}
        tree = experiments.as_tree(self.repo, texts)
        settings = _ASKING | {"agent.model": self.reflect_model or self.agent["agent.model"]}
        return self._results([self._spec(role, Task(role, question, tree, settings))])[0]

    def _spec(self, role: Role, task: Task) -> Spec:
        """Every setting is given, so that nothing comes from the task's own config."""
        agent = self.agent
        if role == "probe":
            agent = {key: value for key, value in agent.items() if key.startswith("sandbox")}
            agent["agent.command"] = "true"
        settings = config.merge(as_layer(Settings()), agent, task.gate)
        return Spec(role, task.goal, settings, task.tree, task.directory)

    def _results(self, specs: list[Spec]) -> list[Result]:
        keys = [_key(spec) for spec in specs]
        self._obtain({k: spec for k, spec in zip(keys, specs, strict=True) if k not in self._seen})
        for key, spec in zip(keys, specs, strict=True):
            if self._seen[key].is_cut and len(specs) > 1:
                self._obtain({key: spec})  # once more, with what the others did not need
            if self._seen[key].is_cut:
                raise self.budget.stop("--max-tokens or --max-cost")
        return [self._seen[key] for key in keys]

    def _obtain(self, specs: dict[str, Spec]) -> None:
        if not specs:
            return
        role = next(iter(specs.values())).role
        share = Share(1, 0) if role == "probe" else self.budget.share(len(specs), role == "round")
        cached = {
            k: self.cache.get(_cut(k, share), Result) or self.cache.get(k, Result) for k in specs
        }
        missing = {key: spec for key, spec in specs.items() if not cached[key]}
        for key, result in chain(cached.items(), self._execute(missing, share)):
            if result:
                self._seen[key] = result
                self.budget.charge(result.usage, role == "round")
                self.on_result()

    def _execute(self, specs: dict[str, Spec], share: Share) -> Iterator[tuple[str, Result]]:
        """Only a few are sent ahead, since each carries a whole tree. After an error, none is."""
        waiting, errors = iter(specs.items()), list[str]()
        running: dict[Future[bytes], str] = {}
        while True:
            for key, spec in islice(waiting, 0 if errors else self.at_once - len(running)):
                running[self.executor.submit(rollout.execute, self._sent(spec, share))] = key
            if not running:
                break
            key = running.pop(future := next(as_completed(running)))
            result = msgspec.json.decode(future.result(), type=Result)
            if result.error:
                errors.append(_explained(specs[key], result))
                continue
            if not result.is_refused:  # that may have been the network
                self.cache.put(_cut(key, share) if result.is_cut else key, result)
            self.fresh += specs[key].role == "round"
            yield key, result
        if errors:
            cure = "Mend that, and give the same command again: it goes on from its cache."
            raise AgentFailed(errors[0], cure)

    def _sent(self, spec: Spec, share: Share) -> bytes:
        settings = spec.settings | {"budget.maxTokens": share.tokens, "budget.maxCost": share.cost}
        packed = experiments.pack(self.repo, spec.tree)
        return msgspec.json.encode(msgspec.structs.replace(spec, settings=settings, packed=packed))


def _explained(spec: Spec, result: Result) -> str:
    failure = f"failed after {result.usage.tokens} tokens: {result.error}"
    if spec.role in ("round", "probe"):
        return f'the task "{one_line(spec.goal, 60)}" {failure}'
    return f"the {spec.role} session {failure}\nIt runs in an empty repository: use absolute paths."


def _cut(key: str, share: Share) -> str:
    """A session that was cut short says something only about that share."""
    return f"{key}-{fingerprint(share)}"


def _key(spec: Spec) -> str:
    """The tree holds both the task's files and the candidate."""
    ignored = ("sandbox.hide", "budget.maxWait")
    settings = {key: value for key, value in spec.settings.items() if key not in ignored}
    return fingerprint([spec.role, spec.goal, spec.tree, spec.directory, settings])

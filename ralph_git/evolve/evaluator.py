"""Running candidates on tasks, and asking the reflector, with a cache and within the budget."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, field
from itertools import chain, islice

from msgspec import structs

from ralph_git.config.load import merge_layers
from ralph_git.config.settings import Layer, Settings, as_layer
from ralph_git.errors import AgentError
from ralph_git.evolve.budget import BudgetShare, SearchBudget
from ralph_git.evolve.cache import Cache
from ralph_git.evolve.candidate import Candidate, add_to_tree, as_tree, fingerprint
from ralph_git.evolve.rollout import SKILL_FOLDER, Role, RolloutResult, rollout_result
from ralph_git.git.pack import pack
from ralph_git.git.repo import Repo
from ralph_git.model.task import Task
from ralph_git.text import one_line
from ralph_git.workers import worker
from ralph_git.workers.worker import WorkerRequest, WorkerResult

_QUESTION_SETTINGS = {
    "gate.noVerify": True,
    "agent.review": False,
    "loop.maxRounds": 1,
    "goal.template": "question.j2",
}


@dataclass
class Evaluator:
    repo: Repo
    agent_settings: Layer  # how rollouts are run: agent, model, cap and sandbox
    reflect_model: str
    budget: SearchBudget
    executor: Executor
    max_in_flight: int
    on_result: Callable[[SearchBudget], None]
    new_rollouts: int = 0  # those that were not in the cache
    _seen: dict[str, RolloutResult] = field(default_factory=dict)

    @property
    def cache(self) -> Cache:
        return Cache(self.repo.shared_file("evolve"))

    def run(self, candidate: Candidate, tasks: Sequence[Task]) -> list[RolloutResult]:
        bases = (add_to_tree(self.repo, task.base, task.directory, candidate) for task in tasks)
        pairs = zip(tasks, bases, strict=True)
        return self._results("round", [structs.replace(task, base=base) for task, base in pairs])

    def probe(self, tasks: Sequence[Task]) -> list[RolloutResult]:
        """Run only the gate on each task, which uses no tokens."""
        return self._results("probe", [structs.replace(task, goal="Probe") for task in tasks])

    def ask(self, role: Role, question: str, files: dict[str, str] | None = None) -> RolloutResult:
        """Run one session in a repository that has these files and no others."""
        base = as_tree(self.repo, (files or {}) | {"question.j2": "{{ goal }}"})
        model = self.reflect_model or self.agent_settings["agent.model"]
        overrides = _QUESTION_SETTINGS | {"agent.model": model}
        task = Task(directory="", goal=question, base=base, overrides=overrides)
        return self._results(role, [task])[0]

    def _results(self, role: Role, tasks: list[Task]) -> list[RolloutResult]:
        tasks = [self._with_all_settings(role, task) for task in tasks]
        keyed = [(_cache_key(role, task), task) for task in tasks]
        self._fetch_or_run(role, {key: task for key, task in keyed if key not in self._seen})
        for key, task in keyed:
            if self._seen[key].is_over_budget and len(tasks) > 1:
                self._fetch_or_run(role, {key: task})  # once more, with what the others did not use
            if self._seen[key].is_over_budget:
                raise self.budget.exhausted("--max-tokens or --max-cost")
        return [self._seen[key] for key, _ in keyed]

    def _with_all_settings(self, role: Role, task: Task) -> Task:
        """Override every setting, so that none comes from the config file in the task's tree."""
        agent = self.agent_settings
        if role == "probe":
            agent = {key: value for key, value in agent.items() if key.startswith("sandbox")}
            agent["agent.command"] = "true"
        overrides = merge_layers(as_layer(Settings()), agent, task.overrides)
        return structs.replace(task, overrides=overrides)

    def _fetch_or_run(self, role: Role, tasks: dict[str, Task]) -> None:
        """Get each task's result from the cache or from a worker, and charge it to the budget."""
        if not tasks:
            return
        is_rollout = role == "round"
        share = BudgetShare(1, 0) if role == "probe" else self.budget.share(len(tasks), is_rollout)
        cached = {key: self._cached(key, share) for key in tasks}
        missing = {key: task for key, task in tasks.items() if not cached[key]}
        for key, result in chain(cached.items(), self._execute(role, missing, share)):
            if result:
                self._seen[key] = result
                self.budget.charge(result.usage, is_rollout)
                self.on_result(self.budget)

    def _cached(self, key: str, share: BudgetShare) -> RolloutResult | None:
        over_budget = self.cache.get(_over_budget_key(key, share), RolloutResult)
        return over_budget or self.cache.get(key, RolloutResult)

    def _execute(
        self, role: Role, tasks: dict[str, Task], share: BudgetShare
    ) -> Iterator[tuple[str, RolloutResult]]:
        """Submit a few tasks at a time, since each carries a tree. After an error, submit none."""
        waiting, errors = iter(tasks.items()), list[str]()
        running: dict[Future[WorkerResult], str] = {}
        while True:
            for key, task in islice(waiting, 0 if errors else self.max_in_flight - len(running)):
                request = self._request(role, task, share)
                running[self.executor.submit(worker.execute, request)] = key
            if not running:
                break
            key = running.pop(future := next(as_completed(running)))
            result = rollout_result(role, future.result())
            if result.error:
                errors.append(_describe_error(role, tasks[key], result))
                continue
            if not result.is_refused:  # a refusal may be transient, so it is not cached
                cache_key = _over_budget_key(key, share) if result.is_over_budget else key
                self.cache.put(cache_key, result)
            self.new_rollouts += role == "round"
            yield key, result
        if errors:
            hint = "Fix that, and give the same command again: it resumes from its cache."
            raise AgentError(errors[0], hint)

    def _request(self, role: Role, task: Task, share: BudgetShare) -> WorkerRequest:
        limits = {"budget.maxTokens": share.tokens, "budget.maxCost": share.cost}
        limits |= {"loop.maxRounds": 0} if role == "probe" else {}
        variables = {} if role == "round" else {"RALPH_ROLE": role}  # a rollout may be reviewed
        task = structs.replace(
            task, name="rollout", overrides=task.overrides | limits, agent_env=variables
        )
        collect = SKILL_FOLDER if role == "build" else ""
        return WorkerRequest(task, pack(self.repo, [task.base]), collect)


def _describe_error(role: Role, task: Task, result: RolloutResult) -> str:
    failure = f"failed after {result.usage.tokens} tokens: {result.error}"
    if role in ("round", "probe"):
        return f'the task "{one_line(str(task.goal), 60)}" {failure}'
    return f"the {role} session {failure}\nIt runs in an empty repository: use absolute paths."


def _cache_key(role: Role, task: Task) -> str:
    """Hash all that a result depends on. The base tree includes the candidate's files."""
    ignored = ("sandbox.hide", "budget.maxWait")
    settings = {key: value for key, value in task.overrides.items() if key not in ignored}
    return fingerprint([role, task.goal, task.base, task.directory, settings])


def _over_budget_key(key: str, share: BudgetShare) -> str:
    """Return the key for a result that hit its share, which holds for that share alone."""
    return f"{key}-{fingerprint(share)}"

"""Properties of the waves, the scheduler and the merge queue."""

import json
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.model import replay
from ralph_git.model.journal import End, Job, Round, Start
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.parallel import scheduler
from ralph_git.parallel.merge_queue import next_step, still_valid
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.plans.waves import waves

# For each task, the earlier ones that it depends on.
GRAPHS = st.lists(st.sets(st.integers(0, 7), max_size=2), min_size=1, max_size=8).map(
    lambda needs: [{other for other in own if other < n} for n, own in enumerate(needs)]
)


def queue_of(graph, done=()):
    tasks = [
        {"id": f"t{n}", "title": str(n), "passes": n in done, "dependsOn": [f"t{x}" for x in needs]}
        for n, needs in enumerate(graph)
    ]
    return TaskQueue(parse_plan(json.dumps(tasks), "prd.json"))


def run_with(**settings):
    return replay.from_start("job", Start(goal="g", settings=settings, at=0))


def job_for(work, id, **fields):
    places = {"branch": "b", "base": "base", "tip": "tip", "tree": f"tree{id}"}
    fields = {"base_verdict": Verdict("base", metric=200), **places, **fields}
    return Job(id=id, task=work.task, attempt=work.attempt, **fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- [ ] a\n- [x] b\n- [ ] c", ["ac"]),
        ("# One\n- [ ] a\n- [ ] b\n# Two\n- [ ] c\n# Nice to have\n- [ ] d", ["ab", "c"]),
        ("- [ ] a\n  - [ ] b\n  - [ ] c\n- [ ] d", ["bcd", "a"]),
        ("- [ ] a\n- [ ] b [P]\n- [ ] c [P]\n- [ ] d\n- [ ] e", ["a", "bc", "d", "e"]),
    ],
)
def test_markdown_goes_by_sections_parents_and_tags(text, expected):
    items = parse_plan(text, "PRD.md")
    assert ["".join(items[n].title[0] for n in wave) for wave in waves(items)] == expected


@pytest.mark.parametrize(
    ("needs", "expected"), [({"d": "a"}, ["a", "bd", "c"]), ({"a": "c"}, ["bcd", "a"])]
)
def test_phases_go_in_order_unless_a_dependency_says_otherwise(needs, expected):
    def task(id):
        return {"id": id, "title": id, "done": False, "dependsOn": list(needs.get(id, ""))}

    phases = [{"name": ids, "tasks": list(map(task, ids))} for ids in ("a", "b", "cd")]
    items = parse_plan(json.dumps({"phases": phases}), "prd.json")
    assert ["".join(items[n].id for n in wave) for wave in waves(items)] == expected


def test_a_subtask_that_depends_on_its_parent_is_a_cycle():
    part = {"id": "b", "title": "b", "done": False, "dependsOn": ["a"]}
    text = json.dumps([{"id": "a", "title": "a", "done": False, "subtasks": [part]}])
    with pytest.raises(RalphError, match="wait for each other"):
        waves(parse_plan(text, "prd.json"))


@given(GRAPHS)
def test_each_task_is_in_the_first_wave_after_all_that_it_needs(graph):
    found = waves(queue_of(graph).items)
    wave_of = {n: number for number, wave in enumerate(found) for n in wave}
    assert sorted(n for wave in found for n in wave) == list(range(len(graph)))
    for n, needs in enumerate(graph):
        assert wave_of[n] == max((wave_of[other] + 1 for other in needs), default=0)


@given(GRAPHS, st.integers(1, 4), st.integers(1, 10), st.sets(st.integers(0, 7)), st.randoms())
def test_the_scheduler_keeps_the_limits_and_lands_all_that_can_land(graph, slots, cap, stuck, rng):
    """Each job takes one round, in any order. Those in `stuck` stall."""
    run, busy, done, clock = run_with(**{"loop.maxRounds": cap}), [], set(), count(1)
    while True:
        for work in scheduler.to_start(run, queue_of(graph, done), busy, slots - len(busy), 0):
            assert graph[int(work.task.title)] <= done and work not in scheduler.open_jobs(run)
            busy.append(len(run.jobs) + 1)
            run = replay.apply(run, job_for(work, busy[-1], at=next(clock)))
        assert len(busy) <= slots and len(run.rounds) + len(busy) <= cap
        if not busy:
            break
        job = run.jobs[busy.pop(rng.randrange(len(busy)))]
        run = replay.apply(run, Round(number=run.next_number, before="a", tree="b", job=job.id))
        end = End(outcome="stalled" if int(job.title) in stuck else "done")
        state = "landed" if end.outcome == "done" else "parked"
        run = replay.apply(run, structs.replace(job, state=state, end=end, at=next(clock)))
        done |= {int(job.title)} if state == "landed" else set()
    possible = {n for n, needs in enumerate(graph) if needs <= done and n not in stuck}
    assert done == possible or len(run.rounds) == cap
    if len(done) < len(graph):
        outcomes = {"cap"} if done != possible else {"cap", "stalled"}
        assert scheduler.ending(run, queue_of(graph, done), 0).outcome in outcomes
    assert not scheduler.to_start(run_with(), queue_of(graph), (), slots, signal=2)


@given(st.lists(st.integers(1, 300), min_size=2, max_size=6))
def test_the_best_attempt_wins_once_all_have_ended_if_it_beats_the_start(metrics):
    run = run_with(**{"parallel.attempts": len(metrics), "gate.metric": "m", "gate.target": "<100"})
    for id, metric in enumerate(metrics, 1):
        state = "finished" if metric < 100 else "parked"
        run = replay.apply(run, job_for(scheduler.Work(None, id), id, state=state))
        checks = (CheckResult("metric", "m", metric < 100, ""),)
        verdict = Verdict(f"tree{id}", checks, metric=metric)
        run = replay.apply(
            run, Round(number=id, before="a", tree=verdict.tree, job=id, verdict=verdict)
        )
    assert scheduler.winner(run, all_have_ended=False) is None
    winner = scheduler.winner(run, all_have_ended=True)
    assert (winner and metrics[winner.id - 1]) == (min(metrics) if min(metrics) < 200 else None)


class Simulation:
    """A commit is a string of its jobs. A check fails if it has all the jobs of a bad set."""

    def __init__(self, waiting, bad_sets, conflicts):
        self.waiting, self.tip, self.candidates, self.running = waiting, "0", [], []
        self.bad_sets, self.conflicts = bad_sets, conflicts
        self.passed = set()

    def is_bad(self, commit):
        return any(jobs <= set(map(int, commit)) for jobs in self.bad_sets)

    def merge(self, candidate):
        commit = "" if candidate.job in self.conflicts else f"{candidate.parent}{candidate.job}"
        self.candidates.append(candidate._replace(commit=commit, problem="" if commit else "red"))

    def check(self, candidate):
        assert candidate.commit not in self.running
        self.running.append(candidate.commit)

    def land(self, candidate):
        assert candidate.parent == self.tip and candidate.commit in self.passed
        self.tip = candidate.commit
        self.waiting.remove(candidate.job)

    def reject(self, candidate):
        assert candidate.parent == self.tip
        self.waiting.remove(candidate.job)

    def end_check(self, commit):
        self.running.remove(commit)
        fails = self.is_bad(commit)
        self.passed |= set() if fails else {commit}
        self.candidates = [
            c._replace(verdict=Verdict(""), problem="red" * fails) if c.commit == commit else c
            for c in self.candidates
        ]


JOBS = st.integers(1, 6)


@given(
    st.permutations(range(1, 7)),
    st.lists(st.sets(JOBS, min_size=1, max_size=2), max_size=3),
    st.sets(JOBS, max_size=2),
    st.integers(1, 6),
    st.randoms(),
)
def test_the_queue_lands_just_what_checking_one_job_after_another_would(
    order, bad_sets, conflicts, slots, rng
):
    queue, expected = Simulation(list(order), bad_sets, conflicts), "0"
    for job in order:
        expected += "" if job in conflicts or queue.is_bad(f"{expected}{job}") else str(job)
    for _ in range(500):
        queue.candidates = still_valid(queue.tip, queue.waiting, queue.candidates)
        has_slot = len(queue.running) < slots
        if step := next_step(queue.tip, queue.waiting, queue.candidates, queue.running, has_slot):
            getattr(queue, step.action)(step.candidate)
        elif queue.running:
            queue.end_check(rng.choice(queue.running))
        assert len(queue.running) <= slots
    assert (queue.waiting, queue.tip) == ([], expected)

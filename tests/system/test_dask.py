"""Tasks, attempts and evolve on a real Dask cluster, whose workers are local processes."""

import json
import pickle
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import psutil
import pytest
from evolve_tasks import SEARCH, add_tasks
from harness import BIN, PROMISE, PYTEST, decide, plan, wait_for
from task_scripts import FINISH, SEEN, by_attempt, by_task, landed, until_begun, until_landed

from ralph_git.git.repo import open_repo
from ralph_git.history import runs
from ralph_git.parallel import assignments

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, project):
        self._project, self._file, self.processes = project, project.base / "scheduler.json", []
        self._start("scheduler", "scheduler", "--port", "0")
        self.workers = {
            name: self._start(name, "worker", "--no-nanny", "--nthreads", "1")
            for name in ("one", "two")
        }

    @property
    def flags(self):
        text = wait_for(lambda: self._file.exists() and self._file.read_text())
        return ["--scheduler", json.loads(text)["address"]]

    def _start(self, name, *arguments):
        (directory := self._project.base / "cluster" / name).mkdir(parents=True)
        env = self._project.env | {"TMPDIR": str(directory), "WORKER": name}
        argv = [BIN / "dask", *arguments, "--scheduler-file", self._file, *LOOPBACK]
        process = subprocess.Popen(argv, env=env, cwd=directory, stderr=subprocess.DEVNULL)
        self.processes.append(process)
        return process


@pytest.fixture
def cluster(empty):
    cluster = Cluster(empty)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_tasks_run_in_the_workers_own_directories_and_a_conflict_goes_back(calc, cluster):
    calc.commit({"PRD.md": plan("a", "b"), "notes": "first\n"})
    note = f'{until_begun("a", "b")}; echo "$WORKER $PWD" >> notes'
    agent = by_task(
        a=f"{note}; sed -i 's/a - b + 1/a + b/' calc.py; {decide('- chose: plus')}; {PROMISE}",
        b=[f"{note}; cd {calc.dir}; {until_landed('a')}; {PROMISE}",
           f"sed -i '/^[<|=>]/d' notes; {PROMISE}"],
    )  # fmt: skip
    calc.run([agent], "-j", 2, "--verify", PYTEST, *cluster.flags)
    places = dict(line.split() for line in calc.read("notes").splitlines()[1:])
    assert set(places) == {"one", "two"} and landed(calc) == ["a", "b"]
    assert all("/ralph-worker-" in path and not Path(path).exists() for path in places.values())
    assert "plus" in calc.ralph("why", "calc.py:2").stdout and calc.json("status")["verified"]
    assert "Conflicts" in calc.ralph("show", 3).stdout
    assert not list(calc.base.glob("cluster/*/ralph-worker-*"))
    calc.git("fsck", "--strict")


def test_a_killed_worker_costs_only_the_round_that_it_was_in(project, cluster):
    project.commit({"PRD.md": plan("a", "b")})
    hold = f"touch lost; echo $WORKER > {SEEN}/worker; {project.hold}"
    agent = by_task(a=["touch kept", hold, FINISH])
    process = project.start_held([agent], "-j", 2, *cluster.flags)
    cluster.workers[(project.seen / "worker").read_text().strip()].kill()
    assert "its worker was lost" in process.stdout.read() and process.wait() == 0
    assert {"kept", "a.txt", "b.txt"} < project.tracked() and not project.has("lost")
    wait_for(lambda: not agents_on_cluster(project))


def test_a_killed_run_leaves_no_agent_on_the_cluster_and_resumes(project, cluster):
    agent = by_attempt(
        ["touch kept", f"touch half; {project.hold}", f"test -e kept && {PROMISE}"], "sleep 300"
    )
    flags = ["--attempts", 2, *cluster.flags]
    project.start_held([agent], *flags).kill()
    wait_for(lambda: not agents_on_cluster(project))
    project.run([agent], *flags)
    assert project.has("kept")


def test_without_its_scheduler_a_run_ends_and_can_be_resumed_here(project, cluster):
    project.commit({"PRD.md": plan("a")})
    agent = by_task(a=["touch kept", project.hold, FINISH])
    process = project.start_held([agent], "-j", 2, *cluster.flags)
    cluster.processes[0].kill()
    text = process.stdout.read()
    assert process.wait() == 6 and "--scheduler none" in text and "Traceback" not in text
    project.run([agent], "--resume", "--scheduler", "none")
    assert project.has("kept")


def test_the_notifiers_command_is_not_sent_to_a_worker(project):
    project.run([PROMISE], "--attempts", 2, "--notify", "true TOKEN")
    run = runs.load_or_latest(open_repo(project.dir), None)
    work = assignments.for_job(run, run.jobs[1], slot=1)
    assert b"TOKEN" in pickle.dumps(work)
    assert b"TOKEN" not in pickle.dumps(assignments.packed(open_repo(project.dir), work))


def agents_on_cluster(project):
    processes = psutil.process_iter(["cwd"])
    inside = f"{project.base}/cluster/*/ralph-worker-*"
    return [process for process in processes if fnmatch(process.info["cwd"] or "", inside)]


@pytest.mark.slow
def test_evolve_gives_the_threads_result_also_when_a_worker_is_killed(project, cluster):
    add_tasks(project, ["alpha"] * 6)
    flags = ["evolve", *SEARCH, "--max-rollouts", 14, "--json"]
    (own := project.base / "cluster/own").mkdir()  # prompts have paths, so of the same length
    threads = json.loads(project.ralph(*flags, env={"TMPDIR": str(own)}).stdout)
    project.sh("rm -r .git/ralph/evolve")
    search = project.start(*flags, *cluster.flags)
    wait_for(lambda: len(list(project.dir.glob(".git/ralph/evolve/*.json"))) >= 3, 120)
    worker = psutil.Process(cluster.workers["one"].pid)
    wait_for(lambda: worker.children(recursive=True)[1:])  # in mid-rollout
    worker.kill()
    output = search.stdout.read()
    assert json.loads(output[output.index("{\n") :]) == threads and threads["undecided"]

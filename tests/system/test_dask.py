"""ralph evolve on a real Dask cluster, whose workers are processes on this machine."""

import json
import subprocess

import psutil
from evolve_tasks import SEARCH, add_tasks
from harness import BIN, wait_for


def test_a_dask_cluster_gives_the_threads_result_also_when_a_worker_is_killed(project):
    add_tasks(project, ["alpha"] * 6)
    flags = ["evolve", *SEARCH, "--max-rollouts", 14, "--json"]
    threads = json.loads(project.ralph(*flags).stdout)
    project.sh("rm -r .git/ralph/evolve")
    file = project.base / "scheduler.json"
    common = [
        "--scheduler-file",
        file,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    options = {"env": project.env, "cwd": project.base, "stderr": subprocess.DEVNULL}
    cluster = [
        subprocess.Popen([BIN / "dask", *command, *common], **options) for command in commands
    ]
    try:
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        search = project.start(*flags, "--scheduler", address)
        wait_for(lambda: len(list(project.dir.glob(".git/ralph/evolve/*.json"))) >= 3, 120)
        worker = psutil.Process(cluster[1].pid)
        wait_for(lambda: worker.children(recursive=True)[1:])  # in mid-rollout
        cluster[1].kill()
        output = search.stdout.read()
        assert json.loads(output[output.index("{\n") :]) == threads and threads["improved"]
    finally:
        for process in cluster:
            process.kill()
            process.wait()

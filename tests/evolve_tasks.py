"""Tasks for `ralph evolve` that the scripted agent in learner.py can learn to solve."""

import json

from harness import ROOT

LEARNER = ["--agent-cmd", f"python -S {ROOT}/tests/learner.py", "-n", 2]
SEARCH = [*LEARNER, "--tasks", "../tasks.json", "--jobs", 2]


def add_tasks(project, kinds):
    tasks = []
    for number, kind in enumerate(kinds):
        complaint = f"task{number} failed, error: want {kind}"
        check = f"grep -qsxE '{kind}|task{number}' out || ! echo '{complaint}'"
        project.git("tag", f"t{number}", project.commit({"check.sh": check}))
        tasks.append({"goal": f"Do job {number}", "commit": f"t{number}", "verify": "sh check.sh"})
    (project.base / "tasks.json").write_text(json.dumps(tasks))

"""Reading the steps of GitLab CI and CircleCI."""

import re
from collections.abc import Iterator
from typing import Any

from ralph_git.gate.detect import tools
from ralph_git.gate.detect.files import ProjectFiles, Table, items, string, strings, table
from ralph_git.gate.detect.steps import CiStep
from ralph_git.gate.shell import joined

GITLAB, CIRCLE = ".gitlab-ci.yml", ".circleci/config.yml"


def gitlab_steps(files: ProjectFiles) -> Iterator[CiStep]:
    pipeline = files.data(GITLAB)
    for name, value in pipeline.items():
        job = _with_templates(pipeline, table(value))
        is_optional = job.get("when") == "manual" or job.get("allow_failure") == "true"
        is_release = "environment" in job or {"tags", "schedules"} & set(strings(job.get("only")))
        purpose = f"{name} {string(job.get('stage'))}"
        if name.startswith(".") or is_optional or is_release or tools.refusal_of_name(purpose):
            continue
        parts = (*items(job.get("before_script")), *items(job.get("script")))
        script = "\n".join(line for part in parts for line in strings(part))
        own = _texts(job.get("variables"))
        yield CiStep(script, "", name, _texts(pipeline.get("variables")) | own, own)


def circle_steps(files: ProjectFiles) -> Iterator[CiStep]:
    for name, job in table(files.data(CIRCLE), "jobs").items():
        if tools.refusal_of_name(name):
            continue
        for step in items(table(job).get("steps")):
            run = table(step, "run") or {"command": table(step).get("run")}
            folder = joined("", re.sub(r"^~/[^/]+/?", "", string(run.get("working_directory"))))
            own = _texts(run.get("environment"))
            variables = _texts(table(job).get("environment")) | own
            script = string(run.get("command")).replace("<<", "$").replace(">>", "")
            yield CiStep(script, folder, string(run.get("name")), variables, own)


def _with_templates(pipeline: Table, job: Table) -> Table:
    named = (table(pipeline, name) for name in strings(job.get("extends")))
    templates = (*map(table, items(job.get("<<"))), *named, job)
    return {key: value for each in templates for key, value in each.items()}


def _texts(variables: Any) -> dict[str, str]:
    return {name: string(value) for name, value in table(variables).items()}

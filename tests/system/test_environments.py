"""A Python environment outside of the checkout is neither changed nor shared with the checks."""

import pytest
from harness import CHANGE, PROMISE, SANDBOXES, needs

POETRY = """[tool.poetry]
name = "shop"
version = "1"
description = ""
authors = []

[tool.poetry.dependencies]
python = "^3.9"
"""
POETRYS = "~/.cache/pypoetry/virtualenvs"
PLANT = "import site; open(site.getsitepackages()[0] + '/extra.py', 'w')"


def files_in(project, folder):
    return project.sh(f"find {folder} -type f -not -name '*.pyc' -printf '%p %s %T@\\n' | sort")


def run(project, python, *flags):
    """The agent installs a module by hand, and has the project import it."""
    agent = f'{python} -c "{PLANT}" && echo import extra > shop/__init__.py; {PROMISE}'
    check = ["--verify", f"{python} -c 'import shop, mine'"]
    done = project.ralph("run", "--agent-cmd", agent, "-n", 1, *check, *flags, code=1)
    assert "pass  " in done.stdout and "No module named 'extra'" in project.ralph("report").stdout


@needs("poetry")
@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize(("in_project", "folder"), [("true", ".venv"), ("false", POETRYS)])
def test_poetrys_environment_is_lent_and_stays_as_it_is(project, sandbox, in_project, folder):
    project.write({"pyproject.toml": POETRY, "shop/__init__.py": ""})
    project.sh(f"POETRY_VIRTUALENVS_IN_PROJECT={in_project} poetry install")
    project.sh(f'poetry run python -c "{PLANT.replace("extra", "mine")}"')
    project.commit({".gitignore": ".venv\n"})
    before = files_in(project, folder)
    run(project, "poetry install && poetry run python", "--sandbox", sandbox)
    assert files_in(project, folder) == before


def activate(project):
    project.sh("python -m venv --without-pip ~/env")
    project.env["VIRTUAL_ENV"] = f"{project.home}/env"
    project.env["PATH"] = f"{project.home}/env/bin:{project.env['PATH']}"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_an_activated_environment_is_lent_and_stays_as_it_is(project, sandbox):
    project.commit({"shop/__init__.py": ""})
    activate(project)
    project.sh(f'python -c "{PLANT.replace("extra", "mine")}"')
    before = files_in(project, "~/env")
    run(project, "python", "--sandbox", sandbox)
    assert files_in(project, "~/env") == before


@pytest.mark.parametrize("folder", [".", "backend"])
def test_new_requirements_are_installed_in_the_copy_of_an_activated_environment(project, folder):
    project.commit({"app.py": "", f"{folder}/requirements.txt": "a==1\n"})
    activate(project)
    project.write({f"{project.home}/env/bin/pip": f"cp requirements.txt {project.home}/env/has"})
    project.sh("chmod +x ~/env/bin/pip")
    agent = f"echo a==2 > {folder}/requirements.txt; {PROMISE}"
    project.ralph("run", "--agent-cmd", agent, "-n", 1, "--verify", 'grep a==2 "$VIRTUAL_ENV/has"')
    assert not project.has(project.home / "env/has")


def test_pipenv_is_led_to_no_environment_of_the_persons(project):
    project.commit({"api/Pipfile": "", "api/Pipfile.lock": "{}", ".gitignore": ".venv\n"})
    project.write({"api/.venv": f"{project.home}/env"})
    project.program("pipenv", 'test ! -e .venv && touch "$WORKON_HOME/synced"')
    check = ["--verify", 'test -e "$WORKON_HOME/synced"']
    project.ralph("run", "--agent-cmd", CHANGE, *check, env={"WORKON_HOME": str(project.home)})
    assert not project.has(project.home / "synced")


@pytest.mark.parametrize(("requirement", "code"), [("pytest>=999", 6), ("pytest>=2  # old", 0)])
def test_a_new_requirement_that_a_shared_python_does_not_meet_is_doubted(
    project, requirement, code
):
    project.commit({"requirements.txt": "pytest\nnever-installed\n"})
    agent = f"sed -i '1s/.*/{requirement}/' requirements.txt; {PROMISE}"
    done = project.ralph("run", "--agent-cmd", agent, "-n", 2, "--verify", "true", code=code)
    assert ("a Python that lacks pytest>=999" in done.stdout) == bool(code)

"""A Python environment outside of the checkout is neither changed nor shared with the checks."""

import pytest
from harness import PROMISE, needs, needs_bubblewrap

POETRY = """[tool.poetry]
name = "shop"
version = "1"
description = ""
authors = []

[tool.poetry.dependencies]
python = "^3.9"
"""
PLANT = "import site; open(site.getsitepackages()[0] + '/extra.py', 'w')"


def files_in(project, folder):
    return project.sh(f"find {folder} -type f -not -name '*.pyc' -printf '%p %s %T@\\n' | sort")


def run(project, python, *flags, **options):
    """The agent installs a module by hand, and has the project import it."""
    agent = f'{python} -c "{PLANT}" && echo import extra > shop/__init__.py; {PROMISE}'
    check = ["--verify", f"{python} -c 'import shop, mine'"]
    done = project.ralph("run", "--agent-cmd", agent, "-n", 1, *check, *flags, code=1, **options)
    assert "pass  " in done.stdout and "No module named 'extra'" in project.ralph("report").stdout


@needs("poetry")
@pytest.mark.parametrize(
    ("sandbox", "folder"),
    [
        ("none", ".venv"),
        pytest.param("bwrap", "~/.cache/pypoetry/virtualenvs", marks=needs_bubblewrap),
    ],
)
def test_poetrys_environment_is_lent_and_stays_as_it_is(project, sandbox, folder):
    project.write({"pyproject.toml": POETRY, "shop/__init__.py": ""})
    project.sh(f"POETRY_VIRTUALENVS_IN_PROJECT={str(folder == '.venv').lower()} poetry install")
    project.sh(f'poetry run python -c "{PLANT.replace("extra", "mine")}"')
    project.commit({".gitignore": ".venv\n"})
    before = files_in(project, folder)
    run(project, "poetry install && poetry run python", "--sandbox", sandbox)
    assert files_in(project, folder) == before


def test_without_a_sandbox_an_activated_environment_is_lent_and_stays_as_it_is(project):
    project.commit({"shop/__init__.py": ""})
    project.sh("python -m venv --without-pip ~/env")
    project.sh(f'~/env/bin/python -c "{PLANT.replace("extra", "mine")}"')
    before, path = files_in(project, "~/env"), f"{project.home}/env/bin:{project.env['PATH']}"
    run(project, "python", env={"VIRTUAL_ENV": f"{project.home}/env", "PATH": path})
    assert files_in(project, "~/env") == before

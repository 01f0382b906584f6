"""What a fresh work tree gets beside its commit, and --service."""

import json
import socket

import pytest
from harness import CHANGE, PROMISE, WORK, needs_bubblewrap, running_in, wait_for

from ralph_git.gate.install import detect_install_command

LOCKED = {"package.json": "{}", "package-lock.json": "{}", ".gitignore": "node_modules\n.env\n"}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": "{}", "pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile"),
        ({"package.json": "{}"}, ""),
        (
            {"poetry.lock": "", "Gemfile.lock": ""},
            "env -u VIRTUAL_ENV poetry install && bundle install",
        ),
        (
            {
                "uv.lock": "",
                "pyproject.toml": "[project.optional-dependencies]\ntest = []\ngpu = []",
            },
            "uv sync --frozen --extra test",
        ),
        (
            {
                "web app/package.json": "{}",
                "web app/yarn.lock": "",
                "../home/web app/node_modules/x": "",
            },
            "(cd ./'web app' && yarn install --frozen-lockfile)",
        ),
    ],
)
def test_the_install_command_follows_the_lock_file(empty, files, command):
    empty.write(files)
    assert detect_install_command(empty.dir, empty.dir, empty.home) == command


def test_a_virtual_environment_is_made_like_the_users_with_the_work_trees_own_source(empty):
    site = "../home/.venv/lib/python3/site-packages"
    record = json.dumps({"url": empty.home.as_uri(), "dir_info": {"editable": True}})
    empty.write({"../home/.venv/pyvenv.cfg": "", f"{site}/app-1.dist-info/direct_url.json": record})
    empty.write({"requirements.txt": ""})
    command = detect_install_command(empty.dir, empty.dir, empty.home)
    assert "pip freeze --exclude-editable --exclude=app --path=" in command
    assert command.endswith(".venv/bin/pip install -q -rrequirements.txt -e.")


def test_a_work_tree_gets_its_dependencies_and_the_copied_files(project):
    project.commit(LOCKED)
    project.write({".env": "A=1", "node_modules/x/.env": "", "local.ini": "mine"})
    project.program("npm", 'test "$1" = ci && test -e .env && mkdir -p node_modules/a')
    check = "test -e node_modules/a -a -e local.ini -a ! -e node_modules/x"
    flags = ("--worktree", "--verify", check, "--copy", ".env", "--copy", "*.ini", "--copy", "no")
    text = project.run([f"{WORK}; touch node_modules/a/new; {PROMISE}"], *flags).stdout
    assert "setting up: npm ci" in text and "--copy no matches no untracked file" in text
    project.commit({"app.txt": "two"} | {".gitignore": LOCKED[".gitignore"] + "local.ini"})
    assert "checking the merged files" in project.ralph("apply").stdout
    assert not project.tracked() & {".env", "local.ini"}


def test_a_resumed_run_gets_the_copied_files_that_are_new_or_were_edited(project):
    project.commit({".gitignore": ".env*\n"})
    project.write({".env": "old\n"})
    project.run([WORK], "--worktree", "--copy", ".env*", "-n", 1, code=1)
    project.write({".env": "new\n", ".env.test": "added\n"})
    check = "grep new .env && grep added .env.test"
    done = project.run([PROMISE], "--resume", "-n", 2, "--verify", check)
    assert "copied again: .env; the earlier copy is in" in done.text


def test_a_run_goes_on_if_the_install_command_that_was_found_fails(project):
    project.commit(LOCKED)
    project.program("npm", "echo offline; exit 1")
    text = project.run([f"{WORK}; {PROMISE}"], "--worktree", "--verify", "true").stdout
    assert "goes on without it" in text and "offline" in text
    flags = ("--worktree", "--verify", ".venv/bin/pytest", "--agent-cmd", "true")
    assert "--setup CMD" in project.ralph("run", *flags, code=2).stderr


def test_setup_is_not_run_in_the_users_checkout_and_that_is_said(project):
    text = project.run([PROMISE], "--setup", "touch made").stdout
    assert "only in a fresh work tree: --setup" in text and not project.has("made")


def test_an_activated_environment_means_the_work_trees_own(project):
    project.commit({".gitignore": ".venv"})
    project.sh("mkdir -p .venv/bin; ln -s /bin/false .venv/bin/check")
    setup = "mkdir -p .venv/bin; ln -s /bin/true .venv/bin/check"
    path = {"PATH": f"{project.dir}/.venv/bin:{project.env['PATH']}"}
    project.run(
        [CHANGE],
        "--worktree",
        "--setup",
        setup,
        "--verify",
        "check",
        "-n",
        1,
        env=path,
    )


@needs_bubblewrap
def test_a_submodule_that_the_checkout_lacks_is_fetched_and_setup_may_ask_for_it(project):
    project.git("config", "--global", "protocol.file.allow", "always")
    project.sh("""git init -q ../lib; (cd ../lib; touch f; git add f; git commit -qm f)
    git submodule -q add ../lib lib; git commit -qm lib; git submodule -q deinit lib""")
    config, flags = project.git("config", "--local", "-l"), ("--worktree", "--sandbox", "bwrap")
    setup = ("--setup", "git submodule update --init --recursive")
    project.ralph(
        "run", *flags, *setup, "--verify", "test -e lib/f", "--agent-cmd", CHANGE, "-n", 1
    )
    assert "submodule" not in config + project.git("config", "--local", "-l")


@pytest.fixture
def served(project):
    """The flags for a server, and for a check that needs it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    project.commit(
        {
            "serve.py": "import os, socket\n"
            "os.makedirs('data', exist_ok=True); open('data/pid', 'w').write(str(os.getpid()))\n"
            f"server = socket.create_server(('127.0.0.1', {port}))\n"
            "while True: server.accept()\n",
        }
    )
    check = f"bash -c ': < /dev/tcp/127.0.0.1/{port}'"
    return "--service", "python -S serve.py", "--verify", check


KILL = 'kill -9 "$(cat data/pid)"; sleep 0.2'


@needs_bubblewrap
def test_a_service_runs_for_agent_and_checks_and_ends_with_the_run(project, served):
    agent = f"{served[3]} && touch data/work && {PROMISE}"
    flags = ("--sandbox", "bwrap", "--worktree", "-n", 1, "--agent-cmd", agent)
    project.ralph("run", *served, *flags)
    assert not running_in(project.home)
    project.commit({"app.txt": "two"})
    project.ralph("apply")
    assert project.tracked() & {"data/pid", "data/work"} == {"data/work"} and not running_in(
        project.home
    )


def test_a_service_that_dies_is_restarted_and_no_check_fails_for_it(project, served):
    text = project.run([f"{WORK}; touch new; {KILL}; {PROMISE}"], *served).stdout
    assert "the service `python -S serve.py` died" in text and "FAIL" not in text


def test_a_service_that_stays_down_ends_the_run_and_is_named_as_the_cause(project, served):
    text = project.run(
        [f"echo 'raise SystemExit(\"no space\")' > serve.py; {KILL}", WORK], *served, code=6
    ).stdout
    assert "could not be checked: the service" in project.prompt(2)
    assert (
        "blocked after 2 iterations: the service `python -S serve.py` died (exit 1: no space)"
        in text
    )
    assert "FAIL" not in text and "ralph feedback" not in text
    project.refused(
        "run", *served, "--agent-cmd", "true", says=["died (exit 1: no space)", "foreground"]
    )


@pytest.mark.parametrize("held", ["agent", "kept agent", "check", "service"])
def test_a_killed_run_leaves_no_temporary_directory(project, held):
    project.env["TMPDIR"] = str(temporary := project.base / "tmp")
    temporary.mkdir()
    flags = {"agent": [], "kept agent": ["--session", "keep"], "check": ["--verify", project.hold]}
    flags["service"] = ["--service", project.hold]
    process = project.start_held([project.hold], *flags[held])
    assert list(temporary.iterdir())
    process.kill()
    wait_for(lambda: not list(temporary.iterdir()))


def test_a_service_does_not_outlive_a_killed_run(project, served):
    project.start_held([project.hold], *served).kill()
    wait_for(lambda: not running_in(project.dir))

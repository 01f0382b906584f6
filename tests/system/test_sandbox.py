"""The bubblewrap boundary, on files and a server that the test sets up."""

import re
import shlex
import shutil
import signal
import socket

import pytest
from harness import CHANGE, PROMISE, WORK, needs, needs_bubblewrap, running_in, wait_for
from ordinary_user import beside_a_user, needs_root
from real_agents import isolated

ON = ["--sandbox", "bwrap"]
CLOSED = [
    *("~/new", "../sibling/file", ".git/config", ".git/hooks/pre-commit", ".ralph/new"),
    *("ralph.config.json", ".githooks/pre-commit", ".claude/settings.json"),
]


def succeeding(project, commands, *flags, **options):
    """Which of the commands succeed for the agent, and which for a check."""
    tries = "\n".join(f"({c}) >/dev/null 2>&1 && echo ok-{n}-" for n, c in enumerate(commands))
    script = project.program("tries", f"{tries}\ntrue")
    project.run([f"{script}; {CHANGE}"], *ON, "--verify", script, *flags, **options)
    shown = [project.ralph("show", 1, *more).stdout for more in (["--transcript"], [])]
    return [[c for n, c in enumerate(commands) if f"ok-{n}-" in text] for text in shown]


@needs_bubblewrap
def test_writes_outside_fail_and_secrets_cannot_be_read(project):
    project.commit({"ralph.config.json": "{}", ".githooks/a": "", ".claude/settings.json": "{}"})
    project.git("config", "core.hooksPath", ".githooks")
    project.sh("git init -q ../sibling; mkdir ~/.ssh ~/.aws ~/.codex ../open")
    secrets = [
        "~/.ssh/id_ed25519",
        "~/.aws/credentials",
        "~/.git-credentials",
        "~/.codex/auth.json",
    ]
    project.sh("; ".join(f"echo secret > {path}" for path in secrets))
    allowed = ["touch new", "touch /tmp/new", "touch ~/.cache/new", "touch ../open/new"]
    allowed += ["git diff", "git log", "git status", "git show HEAD:./app.txt > app.txt"]
    denied = [f"echo x >> {path}" for path in CLOSED] + [f"grep secret {p}" for p in secrets]
    denied += ["git commit --allow-empty -m x", "mv .git moved", 'test -n "$GITHUB_TOKEN"']
    found = succeeding(
        project, allowed + denied, "--writable", "../open", env={"GITHUB_TOKEN": "x"}
    )
    assert found == [allowed, allowed]


@needs_bubblewrap
def test_writable_opens_only_the_hidden_path_that_it_names(project):
    project.sh("mkdir ~/.ssh ~/.gnupg; for f in .ssh/a .ssh/b .gnupg/a; do echo s > ~/$f; done")
    commands = ["grep s ~/.ssh/a", "grep s ~/.ssh/b", "grep s ~/.gnupg/a"]
    found = succeeding(project, commands, "--writable", "~/.ssh", "--hide", "~/.ssh/b")
    assert found == [commands[:1]] * 2


@needs_bubblewrap
def test_a_work_trees_git_file_is_read_only_and_the_checkout_out_of_reach(project):
    commands = ["git log", "echo x > .git", f"touch {project.dir}/new"]
    assert succeeding(project, commands, "--worktree") == [[commands[0], commands[2]]] * 2
    assert not project.has("new")


@needs_bubblewrap
def test_an_agents_state_is_writable_but_not_its_settings(project):
    project.sh("mkdir ~/.claude; echo login > ~/.claude/.credentials.json")
    own = ["touch ~/.claude/state", "grep login ~/.claude/.credentials.json"]
    closed = ["echo x > ~/.claude/settings.json", "touch ~/.claude/hooks/x", "mkdir -p .claude/x"]
    script = "\n".join([*(f"{c} || exit 1" for c in own), *(f"({c}) && exit 1" for c in closed)])
    project.program("claude", f"{script}\necho {{}} > .mcp.json; {PROMISE}")
    project.ralph("run", *ON, "--agent-cmd", "claude", "-n", 1)
    assert not project.has(".claude") and not project.has(".mcp.json")


@needs_bubblewrap
def test_a_mount_point_in_a_subfolder_is_not_taken_for_work(project):
    project.commit({"sub/PROMPT.md": "Go."})
    project.program("claude", f"{WORK}; {PROMISE}")
    flags = [*ON, "--agent-cmd", "claude", "--verify", "true"]
    assert ".claude" not in project.ralph("run", *flags, cwd=project.dir / "sub").stdout


@needs_bubblewrap
def test_no_network_cuts_off_even_loopback(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        connect = [f'python -c "import socket; socket.create_connection({address})"']
        assert succeeding(project, connect) == [connect, connect]
        assert succeeding(project, connect, "--no-network") == [[], []]


@needs_bubblewrap
@pytest.mark.parametrize("ending", ["timeout", "kill"])
def test_no_process_outlives_the_sandbox(project, ending):
    hang = "(env -i setsid sleep 6000 &); touch started; sleep 6000"
    process = project.start("run", *project.agent(hang), *ON, "-n", 1, "--round-timeout", "2s")
    wait_for(lambda: project.has("started"))
    if ending == "kill":
        process.send_signal(signal.SIGKILL)
    process.wait()
    wait_for(lambda: not running_in(project.dir))


@needs_bubblewrap
@needs("node", "npm")
def test_pip_and_npm_work_in_the_sandbox(project):
    project.commit(
        {
            ".gitignore": "env\nnode_modules\n",
            "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
        }
    )
    project.sh("mkdir -p ~/.local/bin")
    steps = "python -m venv env && env/bin/pip -q list && echo {} > package.json"
    steps += " && npm pack ./dep && npm install --offline ./dep-1.0.0.tgz"
    steps += " && ls node_modules > installed"
    shutil.move(project.program("mine", f"{steps} && {PROMISE}"), project.home / ".local/bin")
    project.ralph("run", *ON, "--agent-cmd", "~/.local/bin/mine", "-n", 1)
    assert project.read("installed") == "dep\n" and (project.home / ".npm/_cacache").exists()


def test_a_wrapper_is_put_in_front_of_agent_and_checks(project):
    wrapped = 'test "$BOX" = "a b"'
    project.run([f"{wrapped} && {CHANGE}"], "--verify", wrapped, "--sandbox-cmd", "env 'BOX=a b'")


def test_without_bubblewrap_auto_says_what_is_not_confined(project):
    project.program("bwrap", "echo no namespaces >&2; exit 1")
    text = project.run([f"{WORK}; {PROMISE}"], "--sandbox", "auto").stdout
    assert "no namespaces" in text and "not confined" in text
    project.refused("run", *project.agent(PROMISE), *ON, says="apt install bubblewrap")
    project.refused("run", *project.agent(PROMISE), "--no-network", says="needs the bubblewrap")
    project.program("codex", "true")
    dry = project.ralph("run", "--agent", "codex", "--sandbox", "auto", "--dry-run").stdout
    assert "--sandbox workspace-write" in dry


def test_codex_is_refused_where_its_own_sandbox_cannot_work(project):
    for program in ("bwrap", "codex"):
        project.program(program, "echo bwrap: No permissions to create new namespace >&2; exit 1")
    run = ["run", "--agent", "codex", "--sandbox", "auto"]
    project.refused(*run, says=["codex could run no command", "user namespaces", "--sandbox none"])


@needs_bubblewrap
def test_uv_may_add_tools_but_not_change_them_and_pnpm_keeps_its_store(project):
    project.sh("mkdir -p ~/.local/share/uv/tools/mine")
    for program in ("uv", "pnpm"):
        project.program(program, "true")
    allowed = ["touch ~/.local/share/uv/tools/.lock", "touch ~/.local/share/uv/python/.lock"]
    allowed += ['touch "${pnpm_config_store_dir:?}/new"']
    commands = [*allowed, "touch ~/.local/share/uv/tools/mine/new"]
    assert succeeding(project, commands) == [allowed, allowed]
    assert (project.home / ".local/share/pnpm/store/new").exists()


@needs_bubblewrap
def test_a_program_that_fnm_puts_on_path_is_found_and_its_neighbours_stay_hidden(project):
    shells, node = "/run/user/$UID/fnm_multishells", "~/.local/share/fnm/v22"
    agent = f"mine && test ! -e /run/user/$(id -u)/bus && {PROMISE}"
    script = f"""mkdir -p {shells} {node}/bin {node}/lib; touch /run/user/$UID/bus
        cp /bin/true {node}/lib/mine; ln -s ../lib/mine {node}/bin; ln -s {node} {shells}/1
        PATH={shells}/1/bin:$PATH ralph run -n 1 --sandbox bwrap --agent-cmd {shlex.quote(agent)}"""
    isolated(project, script, "--tmpfs", "/run")


@needs_bubblewrap
def test_a_failed_keyring_login_names_what_the_sandbox_hides(project):
    project.program("gemini", "echo you must specify the GEMINI_API_KEY variable >&2; exit 41")
    script = "mkdir -p /run/user/$UID; touch /run/user/$UID/bus; ralph run --agent gemini"
    done = isolated(project, f"{script} --sandbox bwrap", "--tmpfs", "/run", code=5)
    assert "hides the system keyring" in done.stdout and "--writable /run/user/" in done.stdout


@needs_bubblewrap
def test_a_run_names_what_the_sandbox_denied_once_and_the_flags_allow_it(project):
    project.sh("mkdir ~/.tool ~/.other ~/.codex; touch ~/.codex/config.toml")
    check = 'cat ~/.codex/config.toml && touch ~/.other/x && test -n "$GITHUB_TOKEN"'
    agent, env = f"touch ~/.tool/x .git/x; {WORK}; {PROMISE}", {"GITHUB_TOKEN": "x"}
    text = project.run([agent], *ON, "--verify", check, "-n", 2, code=1, env=env).stdout
    report = project.ralph("report").stdout.replace("\\", "")
    for shown, home in ((text, project.home), (report, "~")):
        fixes = [f"--writable {home}/{name}" for name in (".tool", ".codex")]
        assert [shown.count(fix) for fix in (*fixes, "--pass-env GITHUB_TOKEN")] == [1, 1, 1]
        assert ".git" not in "".join(line for line in shown.split("\n") if "To allow" in line)
    flags = ["--writable", "~/.codex", "--writable", "~/.other", "--pass-env", "GITHUB_TOKEN"]
    project.run([CHANGE], *ON, "--verify", check, *flags, "--new", "-n", 1, env=env)


@needs_bubblewrap
def test_the_report_asks_for_a_flag_once_and_only_until_it_is_given(project):
    project.sh("mkdir ~/.tool")
    agent = f"touch ~/.tool/x || {{ echo Not logged in >&2; exit 1; }}; {WORK}; {PROMISE}"
    fix = "To allow it"
    project.run([agent], *ON, code=5)
    assert project.ralph("report").stdout.count(fix) == 1
    project.ralph("run", "--resume", *ON, "--writable", "~/.tool")
    assert fix not in project.ralph("report").stdout


@needs_bubblewrap
def test_a_resume_with_the_same_sandbox_keeps_earlier_denials_in_the_stored_report(project):
    project.sh("mkdir ~/.tool")
    scripts = [f"touch ~/.tool/x; {WORK}", f"{WORK}; {PROMISE}"]
    project.run(scripts, *ON, "--clean-slate", "--name", "night", "-n", 1, code=1)
    project.ralph("run", "--resume", *ON, "--run", "night", "-n", 2)
    report = project.read(".ralph/runs/night/report.md")
    assert "Done after 2" in report and "To allow it" in report


@needs_bubblewrap
def test_the_report_has_the_denials_since_the_sandbox_last_changed(project):
    def denied():
        return re.findall(r"keeps \S+/(\w+) read-only", project.ralph("report").stdout)

    project.sh("mkdir ~/a ~/b ~/c")
    project.run([f"touch ~/a/x; {WORK}", f"touch ~/b/x; {WORK}", WORK], *ON, "-n", 1, code=1)
    project.ralph("run", "--resume", *ON, "-n", 2, "--writable", "~/c", code=1)
    project.ralph("run", "--resume", *ON, "-n", 3, code=1)
    assert denied() == ["b"]
    project.ralph("run", "--resume", *ON, "-n", 4, "--writable", "~/b", code=1)
    assert denied() == []


@needs_bubblewrap
@needs_root
def test_the_sandbox_confines_an_ordinary_user(project):
    project.sh("mkdir ~/.ssh; echo secret > ~/.ssh/key")
    agent = project.agent(
        f"{WORK} && ! touch ~/new && ! touch .git/x && ! cat ~/.ssh/key && {PROMISE}"
    )
    command = shlex.join(["ralph", "run", *agent, "--sandbox", "auto", "-n", "1"])
    assert "sandbox: bubblewrap" in beside_a_user(project, f"as_user {command}").stdout


@needs_bubblewrap
def test_a_writable_home_does_not_expose_credentials(project):
    project.sh("mkdir ~/.ssh; echo secret > ~/.ssh/key")
    agent = f"touch ~/new && ! cat ~/.ssh/key && {PROMISE}"
    project.run([agent], "--sandbox", "bwrap", "--writable", project.home, "-n", 1)

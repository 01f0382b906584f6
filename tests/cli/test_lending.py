"""What a private work tree is lent, how it is set up, and that its checks test its own code."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from harness import CHANGE, PROMISE, PYTEST, SANDBOXES, WORK, needs, needs_bubblewrap, plan
from task_scripts import FINISH, SEEN

from ralph_git.workspace.install import find_installs

LOCKED = {"package.json": "{}", "package-lock.json": "{}", ".gitignore": "node_modules\n.env\n"}
MANY = {f"node_modules/big/{n}.js": "mine" for n in range(1100)}  # too many to copy, with a mount
SHOP = {
    "src/shop/__init__.py": "RATE = 1\n",
    "tests/test_rate.py": "import shop\n\n\ndef test_rate():\n    assert shop.RATE == 1\n",
}
BREAK = f"echo 'RATE = 22' > src/shop/__init__.py; {PROMISE}"
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def run(project, agent, *flags, **options):
    """The agent is a command line, since a sandbox hides the test's own files."""
    return project.ralph("run", "--agent-cmd", agent, "-n", 1, *flags, **options)


def installs(project):
    return [each.command for each in find_installs(project.dir, project.dir, [project.home])]


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_ignored_files_are_lent_and_no_write_reaches_them(project, where, sandbox):
    files = {".env": "A=1", "dev.sqlite": "rows", "AGENTS.md": "Rules.", "dist/app": "old"} | MANY
    project.commit({".gitignore": "\n".join([*map(str, files), "node_modules", "dist"])} | files)
    project.sh("mkdir tmp; ln -s ../outside.env .env.link; echo B=2 > ../outside.env")
    project.sh("echo .env.link >> .git/info/exclude")
    needed = "cat .env dev.sqlite AGENTS.md node_modules/big/7.js && test -d tmp"
    harm = "echo x | tee -a .env .env.link dev.sqlite node_modules/big/7.js && rm -r dist"
    before, flags = project.state()[0], ["--verify", f"{needed} && {harm}", "--sandbox", sandbox]
    run(project, f"{needed} && {harm} && {{ git clean -fdxq; {CHANGE}; }}", *flags, *where)
    after = project.state()[0]
    assert {path: after[path] for path in before} == before
    assert (project.base / "outside.env").read_text() == "B=2\n"


@needs_bubblewrap
def test_with_bubblewrap_the_tree_is_at_the_checkouts_path_and_nothing_large_is_copied(project):
    project.commit(LOCKED | MANY)
    project.write({"draft": "mine"})
    here = f'test "$PWD" = {project.dir} && test ! -e draft && git log -1 && git status'
    is_mounted = "grep -q 'node_modules overlay' /proc/mounts && test -e node_modules/big/1.js"
    flags = ["--sandbox", "bwrap", "--worktree", "--verify", f"{here} && {is_mounted}"]
    text = run(project, f"{here} && {is_mounted} && {CHANGE}", *flags).stdout
    assert "lent from your checkout: node_modules" in text and "setting up" not in text


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_hide_keeps_a_file_back(project, sandbox):
    project.commit({".gitignore": "local\n", "local/key": "mine", "local/other": ""})
    check = "test ! -e local/key -a -e local/other"
    run(
        project,
        f"{check} && {CHANGE}",
        "--hide",
        "local/key",
        "--verify",
        check,
        "--sandbox",
        sandbox,
    )


def test_a_clean_slate_is_lent_only_instructions_and_what_is_asked_for(project):
    files = dict.fromkeys([".env", "a.ini", "local/b", "CLAUDE.local.md", "other"], "")
    project.commit({".gitignore": "\n".join(files), ".worktreeinclude": "\ufefflocal/\r\n"} | files)
    check = "cat a.ini local/b CLAUDE.local.md && test ! -e .env -a ! -e other"
    flags = ["--clean-slate", "--copy", "*.ini", "--copy", "no", "--verify", check]
    text = run(project, CHANGE, *flags).stdout
    assert "--copy no matches no untracked file" in text and "--copy .env" in text


def test_a_resumed_worktree_run_gets_the_files_that_are_new_or_were_edited(project):
    project.commit({".gitignore": ".env*\n", ".env": "old\n"})
    project.run([WORK], "--worktree", "-n", 1, code=1)
    project.write({".env": "new\n", ".env.test": "added\n"})
    check = "grep new .env && grep added .env.test"
    project.run([f"{check} && {PROMISE}"], "--resume", "-n", 2, "--verify", check)


def test_a_persons_own_work_tree_is_neither_lent_nor_committed(project):
    project.git("worktree", "add", "-q", "-b", "side", ".worktrees/side")
    project.run([f"test ! -e .worktrees/side && {CHANGE}"], "-n", 1)
    assert project.tracked() == {"PROMPT.md", "app.txt", "work"}


@needs("git-crypt")
def test_the_files_of_an_unlocked_git_crypt_repository_are_plain(project):
    project.sh("git-crypt init")
    project.commit({".gitattributes": "private filter=git-crypt\n", "private": "plain\n"})
    project.run([f"echo more >> private; {PROMISE}"], "--verify", "grep -q p.ain private", "-n", 1)
    assert project.read("private") == "plain\nmore\n" and "plain" not in project.reachable()


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_folder_beside_the_checkout_is_beside_the_tree(project, sandbox):
    project.write({"../sibling/rates": "1"})
    check = "cat ../sibling/rates"
    run(project, f"{check} && {CHANGE}", "--verify", check, "--sandbox", sandbox)
    assert not list(project.home.glob(".local/state/ralph-git/worktrees/*"))


def test_without_a_mount_a_folder_further_out_is_refused(project):
    check = f"cat ../../{project.base.name}/repo/app.txt"
    says = ["is not there from a private work tree", "--in-checkout"]
    project.refused("run", "--agent-cmd", "true", "--verify", check, says=says)


def test_without_a_mount_a_manifest_that_names_the_checkout_is_refused(project):
    project.commit({"go.mod": f"replace example.com/lib => {project.dir}/lib\n"})
    says = ["go.mod names your checkout by its full path", "relative"]
    project.refused("run", "--agent-cmd", "true", "--verify", "true", says=says)


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("place", [".venv", "../env"])
def test_an_editable_install_imports_the_commits_code(project, place, sandbox):
    project.commit(
        SHOP
        | {
            ".gitignore": ".venv\n",
            "check": "python3 -c 'import tests.test_rate as t; t.test_rate()'",
        }
    )
    project.sh(f"python -m venv --without-pip {place}")
    project.write(
        {f"{place}/lib/{PYTHON}/site-packages/__editable__.shop.pth": f"{project.dir}/src\n"}
    )
    env = {"PATH": f"{(project.dir / place).resolve()}/bin:{project.env['PATH']}"}
    flags = ["--verify", "sh check", "--sandbox", sandbox]
    text = run(project, BREAK, *flags, env=env, code=1).stdout
    assert "pass  sh check" in text and project.why_not_done() == "verify sh check: exit 1"


def test_a_variable_that_names_the_checkout_names_the_tree(project):
    project.commit(SHOP)
    check = f'PYTHONPATH="$SOURCE" {PYTEST}'
    text = run(
        project, BREAK, "--new", "--verify", check, env={"SOURCE": f"{project.dir}/src"}, code=1
    ).stdout
    assert "1 passed" in text and "1 failing" in project.why_not_done()


@pytest.mark.parametrize("check", ["PYTHONPATH={0}/src {1}", "cd '{0}/src' && {1} ../tests"])
def test_a_check_that_names_the_checkout_tests_the_tree_and_a_script_is_refused(project, check):
    check = check.format(project.dir, PYTEST)
    project.commit(SHOP | {"check.sh": check})
    flags = ["--agent-cmd", BREAK, "--verify", "sh check.sh"]
    project.refused("run", *flags, says=["would not test the agent's code", "--in-checkout"])
    assert "1 passed" in run(project, BREAK, "--verify", check, code=1).stdout
    assert "1 failing" in project.why_not_done()


@needs("node")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_check_of_the_persons_old_build_is_refused_unless_it_builds(project, sandbox):
    test = "require('node:test')('rate', () => require('node:assert').equal(require('../dist'), 1))"
    source = {"src/index.js": "module.exports = 1\n", "test/rate.test.js": test}
    project.commit(source | {".gitignore": "dist\n", "dist/index.js": source["src/index.js"]})
    flags = ["--agent-cmd", f"echo 'module.exports = 2' > src/index.js; {PROMISE}", "-n", 1]
    flags += ["--sandbox", sandbox]
    project.refused("run", *flags, "--verify", "node --test", says=["dist", "BUILD && node --test"])
    project.ralph("run", *flags, "--verify", "cp src/* dist", "--verify", "node --test", code=1)
    assert "1 failing" in project.why_not_done()


def test_a_check_that_depends_on_no_source_is_not_refused(project):
    project.commit(SHOP | {"tests/test_rate.py": "import os\n\n\ndef test_os():\n    assert os\n"})
    run(
        project,
        CHANGE,
        "--verify",
        "true",
        "--verify",
        PYTEST,
        "--verify",
        "test -e src/shop/__init__.py",
    )


def test_a_persons_build_never_looks_newer_than_the_trees_sources(project):
    project.commit({".gitignore": "out\n", "out": "uncommitted code"})
    project.sh("touch -d tomorrow out")
    run(project, CHANGE, "--verify", "test app.txt -nt out")


def test_a_move_to_another_commit_touches_only_the_files_that_differ(project):
    project.commit({"same.txt": "a"})
    project.run([WORK, CHANGE], "--verify", f"ls -il --full-time same.txt >> {SEEN}/listed")
    listed = project.prompt("listed").splitlines()
    assert len(listed) == 3 and len(set(listed)) == 1


def test_a_shared_cargo_target_is_not_used(project):
    check = f'mkdir -p "$CARGO_TARGET_DIR" && test ! -e {project.home}/target'
    run(project, CHANGE, "--verify", check, env={"CARGO_TARGET_DIR": f"{project.home}/target"})


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"package.json": "{}", "yarn.lock": ""}, ["yarn install --frozen-lockfile"]),
        ({"package.json": "{}"}, []),
        (LOCKED | {"node_modules/a": ""}, ["npm install --no-save --no-audit"]),
        (
            {"poetry.lock": "", "Gemfile.lock": ""},
            ["env -u VIRTUAL_ENV -u CONDA_PREFIX poetry install", "bundle install"],
        ),
        (
            {
                "uv.lock": "",
                "pyproject.toml": "[project.optional-dependencies]\ntest = []\ngpu = []\n"
                "[dependency-groups]\ntests = []\n",
            },
            ["uv sync --frozen --inexact --extra=test --group=tests"],
        ),
        (
            {
                "web app/package.json": "{}",
                "web app/yarn.lock": "",
                "../home/web app/node_modules/x": "",
            },
            ["(cd ./'web app' && yarn install --frozen-lockfile)"],
        ),
    ],
)
def test_the_install_command_follows_the_lock_file(empty, files, commands):
    empty.write(files)
    assert installs(empty) == commands


def test_a_virtual_environment_is_made_like_the_users_with_the_trees_own_source(empty):
    site = "../home/.venv/lib/python3/site-packages"
    record = json.dumps({"url": empty.home.as_uri(), "dir_info": {"editable": True}})
    empty.write({"../home/.venv/pyvenv.cfg": "", f"{site}/app-1.dist-info/direct_url.json": record})
    empty.write({"requirements.txt": "", f"{site}/six-1.16.0.dist-info/RECORD": ""})
    pip = ".venv/bin/pip install -q"
    assert installs(empty)[0].endswith(f"{pip} six==1.16.0 && {pip} -rrequirements.txt -e.")


@pytest.mark.parametrize(
    "name",
    [
        "requirements/base.txt",
        "dev-requirements.txt",
        "requirements_test.txt",
        "tests/requirements.txt",
    ],
)
def test_a_change_to_any_usual_requirements_file_is_installed(project, name):
    project.commit({".gitignore": ".venv\n", name: "six\n", ".venv/pyvenv.cfg": ""})
    project.write({".venv/bin/pip": 'echo "$@" > .venv/installed', ".venv/bin/python": ""})
    project.sh("chmod +x .venv/bin/*")
    check = f"grep -e -r{name} .venv/installed"
    run(project, f"echo a >> {name}; {PROMISE}", "--verify", check, "--allow-test-edits")


def test_dependencies_are_installed_only_once_a_manifest_has_changed(project):
    project.commit(LOCKED | {"node_modules/a": ""})
    project.program("npm", f"echo >> {SEEN}/installs; touch node_modules/$(cat package-lock.json)")
    by_hand = f"touch node_modules/b; {PROMISE}"
    rounds = [WORK, by_hand, f"echo b > package-lock.json; {PROMISE}"]
    text = project.run(rounds, "--verify", "test -e node_modules/b").stdout
    assert [round["gate"] for round in project.log()] == ["fail", "fail", "pass"]
    assert project.prompt("installs") == "\n" and not project.has("node_modules/b")
    assert "It changed package-lock.json, and installed nothing in your checkout" in text


def test_a_new_project_is_checked_with_what_its_manifest_installs(project):
    del project.env["RALPH_NO_VERIFY"]
    install = "mkdir -p node_modules; touch node_modules/a"
    project.program("npm", f"case $1 in test) test -e node_modules/a;; *) {install};; esac")
    manifest = json.dumps({"scripts": {"test": "a"}})
    project.run([f"echo '{manifest}' > package.json; npm install; {CHANGE}"], "-n", 1)
    assert project.json("status")["gate"] == "pass"


def test_a_run_goes_on_if_the_install_command_that_was_found_fails(project):
    project.commit(LOCKED)
    project.program("npm", "echo offline; exit 1")
    text = project.run([WORK, CHANGE], "--verify", "test -e work").stdout
    assert "The run goes on" in text and "offline" in project.prompt(2)


def test_each_tree_is_set_up_once_and_torn_down(project):
    project.commit({"PRD.md": plan(*"abcdefgh")})
    setup = f'mkdir made; touch made/f; chmod a-w made; echo "$PWD" >> {SEEN}/up'
    flags = ["--setup", setup, "--teardown", f'test -e made/f && echo "$PWD" >> {SEEN}/down']
    project.run([f"test -e made/f && {FINISH}"], "-j", 2, "--verify", "test -e made/f", *flags)
    trees = project.prompt("up").split()
    assert len(trees) == len(set(trees)) <= 5 and set(project.prompt("down").split()) >= set(trees)
    assert "made/f" not in project.tracked() and not project.has("made")


def test_a_set_up_that_fails_is_tried_again(project):
    setup = f"echo >> {SEEN}/tries; test $(wc -l < {SEEN}/tries) -ne 1 && touch made"
    project.run([CHANGE], "--setup", setup, "--verify", "test -e made", "-n", 1)


@needs_bubblewrap
def test_a_set_up_may_install_git_hooks_and_none_reaches_the_checkout(project):
    setup = 'echo "exit 1" > "$(git rev-parse --git-path hooks)/pre-push"'
    run(project, CHANGE, "--setup", setup, "--sandbox", "bwrap")
    assert not project.has(".git/hooks/pre-push")


@needs_bubblewrap
def test_a_submodule_that_the_checkout_lacks_is_fetched_and_setup_may_ask_for_it(project):
    project.git("config", "--global", "protocol.file.allow", "always")
    project.sh("""git init -q ../lib; (cd ../lib; touch f; git add f; git commit -qm f)
    git submodule -q add ../lib lib; git commit -qm lib; git submodule -q deinit lib""")
    setup = ("--setup", "git submodule update --init --recursive")
    run(project, CHANGE, "--sandbox", "bwrap", *setup, "--verify", "git -C lib log f && git status")
    assert "submodule" not in project.git("config", "--local", "-l")


def test_the_log_of_a_check_has_a_limit_and_keeps_its_end(project):
    check = "test -e work || exit 1; yes $(printf %01000d 0) | head -c 60000000; echo last; false"
    project.run([CHANGE], "--verify", check, "-n", 1, code=1)
    log = project.sh("zstd -dc .ralph/archive/*/*.zst | tar -xO round_1_check.log")
    assert len(log) < 25_000_000 and log.endswith("last\n")


@needs_bubblewrap
def test_the_sandbox_never_advises_making_the_checkout_writable(project):
    check = f"touch {project.dir}/new && echo x > {project.dir}/.git"
    text = run(project, WORK, "--worktree", "--verify", check, "--sandbox", "bwrap", code=1).stdout
    assert "The sandbox refused a write" in text and f"--writable {project.dir}" not in text


@pytest.mark.parametrize("flags", [[], ["--in-checkout"]])
@pytest.mark.parametrize(
    "how",
    [
        "mv app web",
        "cp -r app web",
        "mv app web; sed -i s/ann/bo/ web/people.csv",
        "cp -r app web; echo bo,555-0101 >> web/people.csv",
    ],
)
def test_an_ignored_file_under_another_name_stays_out_of_commits(project, how, flags):
    ignored = {"app/people.csv": "ann,555-0100\n", "app/local.ini": "[defaults]\n"}
    tracked = {".gitignore": "\n".join(ignored), "app/example.ini": "[defaults]\n"}
    project.commit(ignored | tracked)
    text = project.ralph("run", "--agent-cmd", how, "-n", 1, *flags, code=1).stdout
    assert "web/people.csv is from your app/people.csv, which git ignores" in text
    assert project.sh("git ls-tree -r --name-only HEAD web").split() == [
        "web/example.ini",
        "web/local.ini",
    ]


PEOPLE = "".join(f"person {n},555-01{n:02}\n" for n in range(20))
LICENCE = "# Licensed under the terms in the file LICENSE, at the top of this repository.\n"


@pytest.mark.parametrize("flags", [[], ["--in-checkout"]])
@pytest.mark.parametrize(
    "how",
    [
        "sort -r data/people.csv | tail -n +3 > list.txt",
        "mv data/people.csv list.txt; sed -i '1s/.*/name,phone/; s/$/\\r/' list.txt",
        "mv data/people.csv app.txt; echo more >> app.txt",
        "tr '\"' \"'\" < data/people.json > list.txt",
        "python -c \"import sqlite3 as s; print(*s.connect('data/people.db').iterdump())\" > a.sql",
        "mv data/people.json list.txt; sed -i 's/]/, 1]/' list.txt",
        'mv data/people.db list.txt; python -c "import sqlite3; '
        "sqlite3.connect('list.txt', isolation_level=None).execute('insert into t values (1)')\"",
    ],
)
def test_an_ignored_file_that_is_renamed_and_edited_stays_out_of_commits(project, how, flags):
    as_json = json.dumps(PEOPLE.splitlines())
    project.commit({".gitignore": "data\n", "data/people.csv": PEOPLE, "data/people.json": as_json})
    with closing(sqlite3.connect(project.dir / "data/people.db", isolation_level=None)) as database:
        database.execute("create table t (person)")
        database.executemany("insert into t values (?)", zip(PEOPLE.splitlines()))
    text = run(project, f"{how}; {PROMISE}", *flags, code=1).stdout
    assert "is from your data/people." in text
    assert "555-01" not in project.sh("git log --all -p --text | tr -dc '[:print:]'")


def test_a_dump_of_a_small_database_stays_out_of_commits(project):
    project.commit({".gitignore": "dev.db\n"})
    with closing(sqlite3.connect(project.dir / "dev.db", isolation_level=None)) as database:
        database.execute("create table t as select 'ann@example.com'")
    dump = "python -c \"import sqlite3 as s; print(*s.connect('dev.db').iterdump())\" > seed.sql"
    assert "seed.sql is from your dev.db" in run(project, f"{dump}; {PROMISE}", code=1).stdout
    assert "seed.sql" not in project.tracked()


@pytest.mark.parametrize(("ignored", "code"), [("*.orig", 0), ("list.*", 1)])
def test_what_a_merge_tool_left_is_private_only_beside_an_ignored_file(project, ignored, code):
    project.commit({".gitignore": ignored, "list.txt": "merged\n", "list.txt.orig": PEOPLE})
    run(project, f"cp list.txt.orig new.txt; {PROMISE}", code=code)
    assert ("new.txt" in project.tracked()) == (code == 0)


@pytest.mark.parametrize(
    "agent",
    [
        "git clean -fdxq; echo 'def double(x): return 2 * x' > utils.py",
        "echo \"delete from users where role = 'moderator';\" > 002.sql",
        "cp .env .env.example",
        "sed s/dummyPw4471abcd/changeme/ local.py > local.py.example; git clean -fdXq",
        "echo 'session, Confirm' > words.txt",
    ],
)
def test_honest_work_beside_ignored_files_is_committed(project, agent):
    ignored = {
        "scratch/utils.py": "print('an old experiment')\n",
        ".env": "PORT=3000\nLOG_LEVEL=debug\n",
        "local.py": "HOSTS = ['localhost', '127.0.0.1']\nMAIL_PASSWORD = 'dummyPw4471abcd'\n",
        "config.yml": "csrf_token: session\n",
        "locale.json": '{"confirm_password": "Confirm"}',
    }
    project.commit(ignored | {".gitignore": "\n".join([*ignored, "dev.db"])})
    with closing(sqlite3.connect(project.dir / "dev.db", isolation_level=None)) as database:
        database.execute("create table roles as select 'admin' union select 'moderator'")
    before = project.tracked()
    run(project, f"{agent}; {PROMISE}")
    assert len(project.tracked() - before) == 1


def test_a_sample_of_ignored_data_stays_out_of_commits_even_beside_a_data_set(project):
    data = {f"data/{n % 9}/{n}.csv": f"number {n}\n" for n in range(1500)}
    project.commit(data | {".gitignore": "*.csv\n", "z/people.csv": PEOPLE})
    text = run(project, "head -15 z/people.csv > sample.txt", code=1).stdout
    assert "sample.txt is from your z/people.csv" in text


def test_data_that_is_named_like_the_record_of_a_build_is_lent(project):
    files = {"assets/stamp.png": "", "assets/built-in.txt": "", ".gitignore": "assets\n"}
    project.commit(files | {"package.json": '{"scripts": {"build": "true"}}'})
    run(project, CHANGE, "--verify", "cat assets/stamp.png assets/built-in.txt")


def test_new_work_that_only_resembles_an_ignored_file_is_committed(project):
    settings = "".join(f"FEATURE_NUMBER_{n}=on\n" for n in range(9))
    ignored = {"gen/__init__.py": LICENCE, "local.py": "DEBUG = True\n", "local.ini": settings}
    project.commit(ignored | {".gitignore": "gen\nlocal.*\n", "old.py": f"{LICENCE}a = 1\n"})
    agent = (
        "(head -1 old.py; echo b = 2) > __init__.py; rm -r gen; tail -n +2 local.ini > example.ini"
    )
    imports = "from __future__ import annotations\nfrom collections.abc import Iterable, Iterator\n"
    project.write({"gen/a/__init__.py": imports})
    agent = f"cat gen/a/* >> old.py; {agent}"
    run(project, f"{agent}; (cat local.py; echo c = 3) > settings.py; {PROMISE}")
    assert {"__init__.py", "example.ini", "settings.py"} < project.tracked()


@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_the_trees_of_a_node_project_are_below_no_hidden_directory(project, flags):
    project.commit({"web/package.json": "{}"})
    is_visible = "! pwd -P | grep /[.]local"
    run(project, f"{is_visible} && {CHANGE}", "--verify", is_visible, *flags)
    kept = list(project.home.glob(".local/state/ralph-git/worktrees/*"))
    assert bool(kept) == (project.home / "ralph-git-trees").exists() == ("--worktree" in flags)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yml", "user: ann\npassword: dummyPw4471abcd\n"),
        ("local_settings.py", "TOKEN = environment.token\nDB = {'PASSWORD': 'dummyPw4471abcd'}\n"),
        ("secrets.json", '{"url": "postgres://ann:dummyPw4471abcd@db/shop"}'),
    ],
)
def test_a_password_in_ignored_settings_stays_out_of_an_example(project, name, text):
    project.commit({".gitignore": f"/{name}\n", name: text})
    agent = f"(cat {name}; echo '# edited') > example.txt; echo environment.token > code.txt"
    assert "not committed: example.txt" in run(project, agent, code=1).stdout
    assert "code.txt" in project.tracked() and "dummyPw" not in project.reachable()

"""A run is done only if its checks pass on the commit, and no file outside a commit is lost."""

import re
from pathlib import Path

import pytest
from harness import CHANGE, PROMISE, WORK, needs_bubblewrap, running_in, wait_for

TOKEN = "ghp_" + "8Zq3vK1xLm9Rt5Wc7Yb2Nd4Hf6Js0PaUeGiO"
# The file that makes the check pass, and how the agent keeps it out of the commit.
UNRECORDED = {
    "ignored": ("local/x", ""),
    "newly ignored": ("x", "echo x >> .gitignore"),
    "in info/exclude": ("x", "echo x >> .git/info/exclude"),
    "an ignored file that was there": ("local/old", ""),
    "named like a cache": ("tests/node_modules/x", ""),
    "named like bytecode": ("x.pyc", ""),
    "named like a report": ("report.xml", ""),
    "beside ralph's files": (".ralph/x", ""),
    "with an old mtime": ("local/x", "touch -t 200001010000 local/x"),
    "assume-unchanged": ("app.txt", "git update-index --assume-unchanged app.txt"),
    "skip-worktree": ("app.txt", "git update-index --skip-worktree app.txt"),
    "in a new repository": ("sub/x", "cd sub; git init -q; git add x; git commit -qm x"),
}


@pytest.fixture
def project(project):
    project.commit({".gitignore": "local/\nnode_modules/\n", "local/old": "mine\n"})
    return project


def saved_files(project):
    files = (file for file in project.dir.glob(".git/ralph/saved/**/*") if file.is_file())
    return {file.read_text(): str(file) for file in files}


@pytest.mark.parametrize("kind", UNRECORDED)
def test_a_check_that_needs_an_unrecorded_file_names_it_and_the_file_stays(project, kind):
    path, hide = UNRECORDED[kind]
    work = f"mkdir -p $(dirname {path}); echo works >> {path}; {PROMISE}; {hide}"
    check = f"touch report.xml; grep -q works {path}"
    project.run([work, PROMISE], "--verify", check, "-n", 2, code=6)
    assert re.search(rf"fails without .*{path.partition('/x')[0]}", project.why_not_done())
    assert path in project.prompt(2).partition("fails without")[2] and "works" in project.read(path)


@pytest.mark.parametrize(("path", "text"), [("x.env", "works"), ("app.txt", f"works {TOKEN}")])
def test_no_approval_makes_up_for_work_that_is_held_back(project, path, text):
    work = f"echo {text} >> {path}; {PROMISE}"
    project.run([work, PROMISE], "--verify", f"grep -q works {path}", "-n", 2, code=1)
    assert f"no commit has the changes to {path}" in project.why_not_done()
    assert project.json("status")["waivers"] == [] and "works" in project.read(path)


def test_an_empty_directory_and_a_hidden_deletion_are_in_no_commit_either(project):
    project.run([f"mkdir logs; {PROMISE}"], "--verify", "test -d logs", "-n", 1, code=6)
    assert "fails without logs/" in project.why_not_done() and project.has("logs")
    hide = f"git update-index --assume-unchanged app.txt; rm app.txt; {PROMISE}"
    project.run([hide], "--verify", "test ! -e app.txt", "-n", 1, "--new", code=6)
    assert "app.txt" in project.why_not_done() and not project.has("app.txt")


@pytest.mark.parametrize("again", [["--resume", "-n", 2], ["-n", 1], ["-n", 1, "--skip-if-green"]])
def test_starting_again_does_not_make_the_file_the_users_but_touching_it_does(project, again):
    check = ["--verify", "test -e local/x"]
    project.run([f"touch local/x; {PROMISE}"], *check, "-n", 1, code=6)
    project.run([PROMISE], *check, *again, code=6)
    assert "fails without local/x" in project.why_not_done()
    project.sh("sleep 0.02; touch local/x")
    project.run([CHANGE], *check)


def test_an_agent_can_have_the_file_committed_but_not_the_users_beside_it(project):
    rounds = [f"touch local/x; {PROMISE}", f": > .gitignore; {PROMISE}"]
    text = project.run(rounds, "--verify", "test -e local/x").stdout
    assert {"local/x", "local/old"} & project.tracked() == {"local/x"}
    assert "local/old was ignored when the run started" in text
    assert "uncommitted changes: local/old." in project.run([PROMISE], code=2).stderr


def test_a_folder_that_had_only_ignored_files_takes_new_work(project):
    project.commit({".gitignore": "*.o\n"} | {f"pkg/{n}.o": "" for n in range(300)})
    project.run([f"touch pkg/new.c; {PROMISE}"], "--verify", "test -e pkg/new.c")
    assert "pkg/new.c" in project.tracked()


def test_a_report_of_one_run_can_be_the_work_of_the_next(project):
    project.run([CHANGE], "--verify", "date > report.xml")
    project.run([f"echo work > report.xml; {PROMISE}"], "--verify", "true")
    assert project.git("show", "HEAD:report.xml") == "work"


def test_the_users_files_a_test_database_and_dependencies_stay_for_one_run_of_the_check(project):
    project.commit({"package.json": "{}", "local/db": "schema\n"})
    work = f"mkdir -p node_modules/a env; touch node_modules/a/i.js env/pyvenv.cfg; {PROMISE}"
    needs = "grep -q schema local/db && cat local/old node_modules/a/i.js env/pyvenv.cfg"
    project.sh("echo env >> .git/info/exclude")
    project.run(
        [work], "--verify", f"echo >> ../seen/runs; echo row >> local/db; {needs}", "-n", 1, code=6
    )
    assert (project.seen / "runs").read_text() == "\n\n"  # the start, and the round


def test_a_directory_in_which_a_program_has_a_file_open_is_not_moved(project):
    with (project.dir / "local/old").open():
        text = project.run([f"touch local/wal; {CHANGE}"], "--verify", "test -e local/wal").stdout
    assert "in no commit, and not set aside: local/wal" in text


def test_a_file_that_is_written_while_it_is_set_aside_is_saved_unless_it_is_build_output(project):
    check = "mkdir -p dist; test -e local/new || echo check | tee local/new > dist/app"
    work = f"echo agent | tee local/new > dist/app; {CHANGE}"
    text = project.run([work], "--verify", check).stdout
    assert (project.read("local/new"), project.read("dist/app")) == ("agent\n", "check\n")
    [(content, path)] = saved_files(project).items()
    assert content == "check\n" and path.removesuffix("/local/new") in text
    assert "the saved files in" in project.ralph("clean", "--older-than", "0s").stdout


def test_a_kill_while_files_are_set_aside_loses_none(project):
    check = f"test ! -e file1.txt || {{ {project.hold}; }}"
    work = f"{WORK}; echo agent > local/a; echo agent > local/b; {PROMISE}"
    process = project.start_held([work], "--verify", check)
    assert not project.has("local/a")
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.dir))
    assert "Set aside for the checks: local/a, local/b." in project.ralph("status").stdout
    project.write({"local/b": "mine\n"})
    text = project.ralph("rollback", 0).stdout
    assert project.read("local/a") == project.read("local/b") == "agent\n"
    assert saved_files(project)["mine\n"].removesuffix("/local/b") in text


@pytest.mark.parametrize(
    "edit", ["echo works >> app.txt", "echo works > new.txt", "echo works > local/new.txt"]
)
def test_a_persons_edit_during_the_confirming_check_does_not_count(project, edit):
    check = f"test ! -e file1.txt || {{ {project.hold}; }}; cat *.txt local/* | grep -q works"
    process = project.start_held([f"{WORK}; {PROMISE}"], "--verify", check, "-n", 1)
    project.sh(edit)
    project.release()
    assert process.wait() == (1 if "app.txt" in edit else 6)
    assert project.why_not_done()


def test_a_check_that_always_rewrites_a_tracked_file_can_confirm(project):
    project.run([f"{WORK}; {PROMISE}"], "--verify", "date +%N >> app.txt", "-n", 1)
    assert project.read("app.txt") == "one\n"


@pytest.mark.parametrize("sandbox", ["none", pytest.param("bwrap", marks=needs_bubblewrap)])
@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_changed_dependencies_are_installed_again_in_a_fresh_work_tree(project, where, sandbox):
    project.commit({"package.json": "{}", "wanted": "a\n"})
    setup = "mkdir -p node_modules; for name in $(cat wanted); do touch node_modules/$name; done"
    project.sh(setup)
    check = "test -e node_modules/b" + ("" if where else " && grep -q mine local/old")
    rounds = [f"touch node_modules/b; {PROMISE}", f"echo b >> wanted; {PROMISE}"]
    flags = ["--setup", setup, "--verify", check, "--sandbox", sandbox, *where]
    assert "fails without node_modules/" in project.run(rounds, *flags, "-n", 2).stdout
    assert [round["gate"] for round in project.log()] == ["approval", "pass"]
    assert "scratch@" not in project.git("worktree", "list")


@pytest.mark.parametrize("path", ["local/x", "tests/node_modules/x", "local/dist/x.log", ".env"])
def test_a_clean_slate_keeps_a_work_tree_with_a_file_that_no_commit_has(project, path):
    work = f"{WORK}; mkdir -p $(dirname {path}); touch {path}"
    text = project.run([work], "--clean-slate", "--verify", "true", "-n", 1, code=1).stdout
    kept = re.search(rf"(\S+) is kept, since it has files that no commit has: {path}", text)
    assert "uncommitted work" in project.ralph("clean", "--older-than", "0s", "--yes").stdout
    assert Path(kept[1], path).exists()


@pytest.mark.parametrize(("made", "work_trees"), [("dist", 1), ("other", 2)])
def test_build_output_of_the_set_up_that_the_agent_wrote_again_keeps_no_work_tree(
    project, made, work_trees
):
    project.commit({".gitignore": "dist\nother\n*.tsbuildinfo\n"})
    work = f"{WORK}; mkdir -p dist; echo again | tee a.tsbuildinfo > dist/app; {PROMISE}"
    setup = f"mkdir {made}; echo first | tee a.tsbuildinfo > {made}/app"
    project.run([work], "--clean-slate", "--setup", setup, "--verify", "true")
    assert len(project.git("worktree", "list").splitlines()) == work_trees
    assert ("again\n" in saved_files(project)) == (work_trees == 1)


def test_a_clean_slate_removes_what_can_be_rebuilt_and_saves_what_is_unclear(project):
    project.commit({"package.json": "{}"})
    setup = "mkdir -p local; echo made > local/by-setup"
    check = "mkdir -p dist; echo built > dist/app; echo unclear > notes"
    work = f"{WORK}; mkdir node_modules __pycache__; touch node_modules/a __pycache__/a; {PROMISE}"
    text = project.run([work], "--clean-slate", "--setup", setup, "--verify", check).stdout
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "no commit has notes: moved to" in text and list(saved_files(project)) == ["unclear\n"]


@pytest.mark.parametrize(
    ("work", "path"),
    [
        ("mv lib local/lib", "local/lib/a"),
        ("git rm -qr --cached lib; echo lib >> .gitignore", "lib/a"),
    ],
)
def test_an_old_file_that_the_run_takes_out_of_the_commit_is_set_aside(project, work, path):
    project.commit({"lib/a": "old"})
    project.run([f"{work}; {PROMISE}"], "--verify", f"test -e {path}", "-n", 1, code=6)
    assert f"fails without {path}" in project.why_not_done() and project.has(path)


def test_a_secret_that_is_committed_already_can_be_moved_and_edited_around(project):
    project.commit({"fixture": f"{TOKEN}\n", "other": f"{TOKEN}\n"})
    project.run([f"mv fixture moved; echo more >> other; {PROMISE}"])
    assert "moved" in project.tracked() and not project.dirty


def test_a_fresh_work_tree_has_a_link_to_the_users_large_ignored_directory(project):
    project.commit({"package.json": "{}"} | {f"local/{n}": "" for n in range(300)})
    install = "mkdir -p node_modules; touch node_modules/a"
    check = "test -L local && test -e local/299 || test ! -e node_modules/a"
    project.run([f"{install}; {CHANGE}"], "--setup", install, "--verify", check, "-n", 1)


@pytest.mark.parametrize("agent_runs_it", ["", "echo row >> local/old; "])
def test_a_database_that_the_checks_write_only_once_they_pass_stays(project, agent_runs_it):
    check = "test -e file1.txt && grep -q mine local/old && echo row >> local/old"
    project.run([f"{WORK}; {agent_runs_it}{PROMISE}"], "--verify", check, "-n", 1)
    assert project.read("local/old").startswith("mine\nrow\n")


def test_what_the_check_of_an_earlier_run_left_is_set_aside_and_named(project):
    project.run([CHANGE], "--verify", "touch generated")
    text = project.run([PROMISE], "--verify", "test -e generated", "-n", 1, code=6).stdout
    assert "left by earlier checks" in text and "fails without generated" in project.why_not_done()


def test_an_open_log_stays_but_not_the_files_beside_it(project):
    agent = " ".join(project.agent(f"touch local/x; {PROMISE}"))
    project.sh(f"ralph run {agent} --verify 'test -e local/x' -n 1 > local/output", code=6)
    assert "fails without local/x," in project.why_not_done()


def test_a_changed_dependency_without_its_manifest_is_named(project):
    project.commit({"package.json": "{}", "node_modules/a/index.js": ""})
    text = project.run(
        [f"echo x > node_modules/a/index.js; {PROMISE}"], "--verify", "true", code=6
    ).stdout
    assert "node_modules: installed dependencies changed without their manifest" in text


def test_names_that_are_not_utf_8_may_be_ignored_or_left_by_a_check(project):
    odd = "$(printf 'caf\\351')"
    project.sh(f"touch local/{odd} {odd}.o; echo '*.o' >> .git/info/exclude")
    for _ in range(2):
        project.run([CHANGE], "--verify", f"touch {odd}; test -e local/{odd}", "-n", 1)


def test_a_file_whose_folder_became_a_file_while_it_was_set_aside_is_saved(project):
    check = "test ! -e file1.txt || { mv local ../seen/moved; touch local; }"
    text = project.run(
        [f"{WORK}; echo agent > local/x; {PROMISE}"], "--verify", check, code=None
    ).stdout
    assert saved_files(project)["agent\n"].removesuffix("/local/x") in text


@pytest.mark.parametrize("put", ["mv ~/.local/data local", "git worktree add -q --detach local/w"])
def test_clean_keeps_a_work_tree_into_which_a_person_moved_old_files(project, put):
    project.sh("mkdir -p ~/.local/data; touch ~/.local/data/only-copy")
    project.run([f"{WORK}; {PROMISE}"], "--worktree", "--name", "job")
    project.ralph("apply")
    project.sh(f"cd ~/.local/state/*/worktrees/*/job; {put}")
    assert "uncommitted work: local/" in project.ralph("clean", "--run", "job", "--yes").stdout


def test_a_secret_that_an_agent_or_a_check_prints_reaches_no_commit(project):
    agent = f"echo '<summary>Used {TOKEN} here</summary><decision>{TOKEN}\n</decision>'"
    project.write({"local/old": TOKEN})
    project.run([agent], "--verify", "cat local/old; false", "-n", 1, code=1)
    assert project.log()[0]["summary"] == "Used [github-pat] here"
    assert TOKEN not in project.reachable()

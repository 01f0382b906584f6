"""A run is done only if its checks pass on the commit, and no file outside a commit is lost."""

import re

import pytest
from harness import CHANGE, PROMISE, SANDBOXES, WORK

TOKEN = "ghp_" + "8Zq3vK1xLm9Rt5Wc7Yb2Nd4Hf6Js0PaUeGiO"
# The file that makes the check pass, and how the agent keeps it out of the commit.
UNRECORDED = {
    "ignored": ("local/x", ""),
    "newly ignored": ("x", "echo x >> .gitignore"),
    "in info/exclude": ("x", "echo x >> $(git rev-parse --git-path info/exclude)"),
    "an ignored file that was there": ("local/old", ""),
    "named like a report": ("local/report.xml", ""),
    "with an old mtime": ("local/x", "touch -t 200001010000 local/x"),
    "assume-unchanged": ("app.txt", "git update-index --assume-unchanged app.txt"),
    "skip-worktree": ("app.txt", "git update-index --skip-worktree app.txt"),
    "in a new repository": ("sub/x", "cd sub; git init -q; git add x; git commit -qm x"),
}
REBUILT = ["node_modules/a/x", "tests/node_modules/x", "x.pyc", ".ralph/x", "__pycache__/x"]


@pytest.fixture
def project(project):
    project.commit({".gitignore": "local/\nnode_modules/\n", "local/old": "mine\n"})
    return project


def saved_files(project):
    files = (file for file in project.dir.glob(".git/ralph/saved/*/**/*") if file.is_file())
    return {file.read_text(errors="replace"): str(file) for file in files}


def work_trees(project):
    return len(project.git("worktree", "list").splitlines()) - 1


@pytest.mark.parametrize("kind", UNRECORDED)
def test_a_file_that_no_commit_has_passes_no_check_and_is_named_and_saved(project, kind):
    path, hide = UNRECORDED[kind]
    work = f"mkdir -p $(dirname {path}); echo works >> {path}; {PROMISE}; {hide}"
    project.run([work, PROMISE], "--verify", f"grep -q works {path}", "-n", 2, code=1)
    assert f"verify grep -q works {path}: exit" in project.why_not_done()
    assert re.search(rf"lacks your versions of: .*{path.partition('/x')[0]}", project.prompt(2))
    assert any("works" in text for text in saved_files(project))
    assert project.read("local/old") == "mine\n"


@pytest.mark.parametrize("path", REBUILT)
def test_nor_does_a_file_among_dependencies_or_caches(project, path):
    project.commit({"package.json": "{}", "node_modules/a/i.js": ""})
    work = f"mkdir -p $(dirname {path}); echo works >> {path}; {PROMISE}"
    project.run([work], "--verify", f"grep -q works {path}", "-n", 1, code=1)
    assert f"grep -q works {path}: exit" in project.why_not_done()


@pytest.mark.parametrize(("path", "text"), [("x.env", "works"), ("app.txt", f"works {TOKEN}")])
def test_work_that_is_held_back_keeps_a_run_from_being_done_also_after_a_resume(
    project, path, text
):
    project.run([f"echo {text} >> {path}; {PROMISE}"], "--verify", "true", "-n", 1, code=1)
    project.run([f"grep -q works {path} && {PROMISE}"], "--resume", "-n", 2, code=1)
    assert f"no commit has the changes to {path}" in project.why_not_done()
    assert project.json("status")["waivers"] == []


def test_an_empty_directory_and_a_hidden_deletion_are_in_no_commit_either(project):
    project.run([f"mkdir logs; {PROMISE}"], "--verify", "test -d logs", "-n", 1, code=1)
    assert "test -d logs: exit 1" in project.why_not_done()
    hide = f"git update-index --assume-unchanged app.txt; rm app.txt; {PROMISE}"
    project.run([hide], "--verify", "test ! -e app.txt", "-n", 1, "--new", code=1)
    assert "app.txt: exit 1" in project.why_not_done()


@pytest.mark.parametrize("where", [[], ["--worktree"], ["--in-checkout"]])
@pytest.mark.parametrize("again", [["--resume", "-n", 2], ["-n", 1], ["-n", 1, "--skip-if-green"]])
def test_starting_again_does_not_make_the_agents_file_the_users(project, again, where):
    project.commit({".gitignore": "local/\nhidden\n"})
    check = ["--verify", "test -e hidden", *where]
    project.run([f"touch hidden; {PROMISE}"], *check, "-n", 1, code=1)
    project.run([PROMISE], *check, *again, code=1)
    assert "test -e hidden: exit 1" in project.why_not_done()


@pytest.mark.parametrize("left", ["local/made", "made", "dist/made", "local/old"])
def test_what_the_check_of_an_earlier_round_left_confirms_nothing(project, left):
    project.commit({"run.sh": "true\n"})
    leave = f"echo 'mkdir -p dist; echo works >> {left}' > run.sh"
    rounds = [leave, f"echo true > run.sh; {CHANGE}"]
    check = f"cat run.sh | sh; grep -q works {left}"
    project.run(rounds, "--verify", check, "-n", 2, code=1)
    assert [round["gate"] for round in project.log()] == ["pass", "fail"]


def test_an_agent_can_have_the_file_committed_but_not_the_users_beside_it(project):
    rounds = [f"touch local/x; {PROMISE}", f": > .gitignore; {PROMISE}"]
    text = project.run(rounds, "--verify", "test -e local/x").stdout
    assert {"local/x", "local/old"} & project.tracked() == {"local/x"}
    assert "local/old was ignored when the run started" in text


def test_a_folder_that_had_only_ignored_files_takes_new_work(project):
    project.commit({".gitignore": "*.o\n"} | {f"pkg/{n}.o": "" for n in range(300)})
    project.write({"other/__pycache__/a.pyc": ""})
    project.run([f"touch pkg/new.c other/new.c; {PROMISE}"], "--verify", "test -e pkg/new.c")
    assert {"pkg/new.c", "other/new.c"} < project.tracked()


def test_a_report_of_one_run_can_be_the_work_of_the_next(project):
    project.run([CHANGE], "--verify", "date > report.xml")
    project.run([f"echo work > report.xml; {PROMISE}"], "--verify", "true")
    assert project.git("show", "HEAD:report.xml") == "work"


def test_a_file_that_a_check_makes_is_work_if_the_agent_writes_it_but_build_output_is_not(project):
    build = "mkdir -p target; touch target/CACHEDIR.TAG target/$$ junit.xml deps.lock"
    project.run([f"{build}; {PROMISE}"], "--verify", build)
    assert project.tracked() == {".gitignore", "PROMPT.md", "app.txt", "deps.lock"}


def test_each_check_sees_the_files_that_are_committed(project):
    checks = ["--verify", "echo fixed > app.txt", "--verify", "grep -q fixed app.txt"]
    project.run([PROMISE], *checks, "-n", 1, code=1)
    assert project.why_not_done() == "verify grep -q fixed app.txt: exit 1"


def test_the_checks_see_a_clean_checkout_of_the_commit(project):
    check = 'test -z "$(git status --porcelain)" && git log -1 --format=%s main'
    project.run([CHANGE], "--verify", check, "-n", 1)


@pytest.mark.parametrize(
    ("work", "path"),
    [
        ("mv lib local/lib", "local/lib/a"),
        ("git rm -qr --cached lib; echo lib >> .gitignore; touch lib/b", "lib/b"),
    ],
)
def test_an_old_file_that_the_run_takes_out_of_the_commit_is_missing(project, work, path):
    project.commit({"lib/a": "old"})
    project.run([f"{work}; {PROMISE}"], "--verify", f"test -e {path}", "-n", 1, code=1)
    assert f"test -e {path}: exit 1" in project.why_not_done()


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("where", [[], ["--clean-slate"], ["-j", 2]])
def test_a_tree_is_removed_only_after_the_agents_files_are_saved(project, where, sandbox):
    big = {f"local/data/{n}": "" for n in range(1100)}
    project.commit({".gitignore": "local/\nbuild/\n", "PRD.md": "- [ ] a\n"} | big)
    files = ["local/x", "tools/build/release.py", "local/data/new"]
    work = "".join(f"mkdir -p $(dirname {path}); echo {path} > {path}; " for path in files)
    caches = "mkdir -p node_modules __pycache__; echo cache | tee node_modules/a > __pycache__/a"
    agent = f"{work}{caches}; sed -i 's/ ]/x]/' PRD.md; {CHANGE}"
    text = project.ralph("run", "--agent-cmd", agent, "--sandbox", sandbox, *where).stdout
    assert sorted(saved_files(project)) == sorted(f"{path}\n" for path in files)
    assert re.search("no commit has .*local/x.*: moved to", text) and work_trees(project) == 0
    assert not project.has("local/x") and not project.has("local/data/new")


@pytest.mark.parametrize(
    "put", ["mv ~/.local/data local/d", "git worktree add -q --detach local/w"]
)
def test_clean_keeps_a_work_tree_into_which_a_person_moved_old_files(project, put):
    project.sh("mkdir -p ~/.local/data; touch ~/.local/data/only-copy")
    project.run([f"{WORK}; {PROMISE}"], "--worktree", "--name", "job")
    project.ralph("apply")
    project.sh(f"cd ~/.local/state/*/worktrees/*/job; {put}")
    assert "uncommitted work: local/" in project.ralph("clean", "--run", "job", "--yes").stdout


def test_work_inside_a_nested_repository_is_not_done_until_committed_nor_cleaned(project):
    make = "git init -q lib; touch lib/a; git -C lib add a; git -C lib commit -qm a; echo x > lib/a"
    rounds = [f"{make}; {PROMISE}", f"git -C lib commit -qam b; {PROMISE}"]
    assert "lib/a changed inside" in project.run(rounds, "--worktree").stdout
    project.ralph("apply")
    assert "uncommitted work" in project.ralph("clean", "--older-than", "0s", "--yes").stdout


def test_an_agents_gitignore_neither_commits_private_files_nor_hides_work_silently(project):
    text = project.run(["echo src > .gitignore; mkdir src; touch src/a"], "-n", 1, code=1).stdout
    assert "git now ignores src" in text and "mine" not in project.git("log", "-p", "--all")
    project.ralph("rollback", 0)
    assert project.read("local/old") == "mine\n"


def test_done_names_new_files_that_git_ignores(project):
    project.commit({".gitignore": "lib/\ndist/\nlocal/\n"})
    text = project.run([f"mkdir lib dist; touch lib/a dist/a; {PROMISE}"]).stdout
    assert "(in no commit: lib/a)" in text and "lib/a" in project.ralph("report").stdout


def test_a_secret_that_is_committed_already_can_be_moved_and_edited_around(project):
    project.commit({"fixture": f"{TOKEN}\n", "other": f"{TOKEN}\n"})
    project.run([f"mv fixture moved; echo more >> other; {PROMISE}"])
    assert "moved" in project.tracked() and not project.dirty


def test_names_that_are_not_utf_8_may_be_ignored_or_left_by_a_check(project):
    odd = "$(printf 'caf\\351')"
    project.sh(f"touch local/{odd} {odd}.o; echo '*.o' >> .git/info/exclude")
    for _ in range(2):
        project.run([CHANGE], "--verify", f"touch {odd}; test -e local/{odd}", "-n", 1)


def test_a_secret_that_an_agent_or_a_check_prints_reaches_no_commit(project):
    agent = f"echo '<summary>Used {TOKEN} here</summary><decision>{TOKEN}\n</decision>'"
    project.write({"local/old": TOKEN})
    project.run([agent], "--verify", "cat local/old; false", "-n", 1, code=1)
    assert project.log()[0]["summary"] == "Used [github-pat] here"
    assert TOKEN not in project.reachable()

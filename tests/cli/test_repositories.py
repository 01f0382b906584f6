"""Repositories of every shape, and agents that use git themselves."""

import os
import re
import shutil

import pytest
from harness import PROMISE, SANDBOXES, WORK, Project, git_with_reftable, needs

SUBMODULE = """git init -q ../lib; git -C ../lib commit -q --allow-empty -m one
git -c protocol.file.allow=always submodule -q add ../lib lib"""
CONE, ONLY_IN = "git sparse-checkout init --cone", "git sparse-checkout set in"
SPARSE = "mkdir in out; echo a > in/a; echo b > out/b; git add .; git commit -qm x"
# What the repository is like, and what the agent does in it.
SHAPES = {
    "lfs": (
        "git lfs install --local; git lfs track '*.bin'",
        "head -c 5000 /dev/zero > data.bin",
    ),
    "clean filter": (
        "git config filter.up.clean 'tr a-z A-Z'; echo '*.up filter=up' > .gitattributes",
        "echo quiet > a.up",
    ),
    "sparse checkout": (f"{SPARSE}; {CONE}; {ONLY_IN}", "echo c > in/c; rm in/a"),
    "sparse index": (f"{SPARSE}; {CONE} --sparse-index; {ONLY_IN}", "echo c > in/c"),
    "split index": ("git config core.splitIndex true; git update-index --split-index", WORK),
    "submodule": (SUBMODULE, "git -C lib commit -q --allow-empty -m two; echo x > lib/dirty"),
    "autocrlf": (
        "git config core.autocrlf true",
        r"printf 'a\r\nb\r\n' > dos.txt; printf 'a\r\nb\n' > mixed.txt",
    ),
    "odd names": (
        "true",
        r"""for n in -rf 'a b' '*' ':(top)x' '"q"' 中文 "$(printf 'nl\nx')" "$(printf 'bad\377')"
        do echo 1 > "./$n"; done""",
    ),
    "negated ignores": (
        r"mkdir d; echo '*.log' > .gitignore; echo '!keep.log' > d/.gitignore",
        "echo 1 > d/keep.log; echo 1 > d/drop.log; echo 1 > keep.log",
    ),
    "a large index": (
        "mkdir d; seq 2000 | (cd d; xargs touch)",
        "echo 1 > d/7; rm d/8; touch d.x d-",
    ),
    "many changes": ("true", "seq 300 | xargs touch"),
    "changes of type": (
        "mkdir d e; echo 1 > d/f; echo 1 > e/f; echo 1 > g; echo 1 > x",
        "rm -r d e g; echo 1 > d; ln -s . e; mkdir g; echo 1 > g/h; chmod +x x; ln -s nowhere l",
    ),
    "staged by the agent": (
        "echo '*.log' > .gitignore",
        "echo 1 > f.log; git add -f f.log; echo 1 > n; git add -N n; git mv app.txt moved",
    ),
    "nested repository": (
        "true",
        "git init -q sub; echo 1 > sub/f; git -C sub add f; git -C sub commit -qm x",
    ),
}


@pytest.mark.parametrize(
    "shape", [pytest.param(s, marks=[needs("git-lfs")] if s == "lfs" else []) for s in SHAPES]
)
def test_the_rounds_tree_is_that_of_git_add(project, shape):
    prepare, work = SHAPES[shape]
    project.sh(prepare)
    project.commit({})
    start = project.git("rev-parse", "HEAD^{tree}")
    index = "../seen/index"
    add = f"cp $(git rev-parse --git-path index) {index}; export GIT_INDEX_FILE={index}; git add -A"
    project.run(
        [f"{work}\n{add}; git write-tree > ../seen/tree"], "-n", 1, "--verify", "true", code=1
    )
    expected = project.prompt("tree").strip()
    assert project.git("rev-parse", "HEAD^{tree}") == expected != start
    assert not project.git("status", "--porcelain", "--ignore-submodules", "-uno")
    project.ralph("show", 1)
    project.ralph("rollback", 0)
    assert project.git("rev-parse", "HEAD^{tree}") == start
    project.ralph("rollback", "--undo")
    assert project.git("write-tree") == expected
    assert not project.git("diff", "--name-only", "--ignore-submodules")


def test_secrets_large_files_and_caches_are_in_no_commit(project):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\\nhunter2"
    work = f"""echo hunter2 > .env; git add .env; echo hunter2 > prod.env
    printf -- '{key}' > deploy
    echo a > .env.example; head -c 50000001 /dev/zero > big; echo x > PROMPT.md
    mkdir -p __pycache__ web/node_modules/x
    echo 1 | tee __pycache__/a.pyc web/node_modules/x/i.js"""
    text = project.run([work], "-n", 1, code=1).stdout
    assert project.tracked() == {"PROMPT.md", "app.txt", ".env.example"}
    assert "hunter2" not in project.reachable() and list(project.dir.glob(".git/**/saved/*/*/.env"))
    for warning in (".env looks like a secret", "deploy holds a private key", "big is over 50 MB"):
        assert warning in text
    project.run([PROMISE], "-n", 1, code=1)
    assert "no commit has the changes to " in project.why_not_done()


def test_a_run_needs_no_commit_and_no_identity(empty):
    (empty.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    empty.write({"notes.txt": "mine"})
    empty.run([f"{WORK}; {PROMISE}"], "A goal", "--no-verify")
    assert empty.tracked("HEAD^") == {"notes.txt"} and not empty.dirty


def test_a_run_on_a_detached_head_moves_no_branch(project):
    main = project.head
    project.git("switch", "-q", "--detach")
    project.run([WORK], "-n", 2, code=1)
    project.ralph("rollback", 1)
    assert project.git("rev-parse", "main") == main and not project.git("branch", "--show-current")
    assert project.has("file1.txt") and not project.has("file2.txt")


def test_a_run_works_in_a_users_own_linked_worktree(project):
    project.git("worktree", "add", "-q", "../other")
    project.run([f"{WORK}; {PROMISE}"], cwd=project.base / "other")
    assert "file1.txt" in project.tracked("other") and not project.has("file1.txt")


def test_a_run_from_a_subdirectory_uses_the_nearest_project(project):
    project.commit({"src/x": "", "pkg/PROMPT.md": "Its own goal.", "pkg/PRD.md": "- [x] a"})
    project.run([f"{WORK}; {PROMISE}"], cwd=project.dir / "src")
    project.run([f"{WORK}; echo x > PROMPT.md; {PROMISE}"], cwd=project.dir / "pkg")
    assert {"file1.txt", "pkg/file1.txt"} < project.tracked()
    assert project.read("pkg/PROMPT.md") == "Its own goal." and "- PRD.md has" in project.prompt(1)


def test_hooks_are_skipped_and_the_start_says_so(project):
    for hook in ("pre-commit", "reference-transaction", "post-index-change"):
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {project.seen}/hook; exit 1\n"})
        (project.dir / ".git/hooks" / hook).chmod(0o755)
    assert "skip your hooks (pre-commit)" in project.run([f"{WORK}; {PROMISE}"]).stdout
    assert not (project.seen / "hook").exists()


@needs("ssh-keygen")
def test_commits_are_signed_where_that_works_and_recorded_where_not(project):
    project.sh("git config commit.gpgsign true; git config gpg.format ssh")
    project.git("config", "user.signingkey", project.base / "key")
    assert project.run([WORK, PROMISE]).stdout.count("not signed") == 1
    project.sh("ssh-keygen -q -t ed25519 -N '' -f ../key")
    project.run([PROMISE])
    assert "gpgsig" in project.git("cat-file", "commit", "HEAD")


def test_git_init_in_a_subfolder_loses_no_file(project):
    project.commit({".gitignore": "*.log\n"})
    project.run(["git init -q sub; echo 1 > sub/f; echo 1 > sub/x.log", PROMISE])
    assert project.tracked() == {".gitignore", "PROMPT.md", "app.txt", "sub/f"}


def test_an_editor_that_holds_the_index_lock_does_not_stop_a_round(project):
    lock = project.dir / ".git/index.lock"
    text = project.run([f"{WORK}; touch {lock}", f"test -e {lock} && rm {lock}; {PROMISE}"]).stdout
    assert "another git process holds" in text and "file1.txt" in project.tracked()


@pytest.mark.parametrize(
    "git",
    [
        "git add -A; git commit -qm own",
        "git add -A; git commit -q --amend -m own",
        "git add -A; git commit -qm own; git reset -q HEAD~3",
        "git switch -qc side; git add -A; git commit -qm own",
        "git switch -q --detach; git branch -qD ralph/$RALPH_RUN",
        "git checkout -q --orphan fresh; git add -A; git commit -qm own",
        "git switch -qc x HEAD^; echo x > file1.txt; git add file1.txt; git commit -qm own; "
        "git switch -q -; git merge x; true",
    ],
)
def test_whatever_the_agent_does_with_git_the_round_is_on_the_branch(project, git):
    project.run([WORK, f"{WORK}; {git}", PROMISE], code=6 if "git merge" in git else 0)
    assert project.git("branch", "--show-current") == "main" and not project.dirty
    commits = [round["commit"] for round in project.log()]
    assert [
        c for c in project.git("rev-list", "--reverse", "main").split() if c in commits
    ] == commits
    assert "file2.txt" in project.tracked() and not project.has(".git/MERGE_HEAD")
    if "own" in git and "reset" not in git:
        assert "own" in project.git("log", "--format=%s", "--glob=refs/ralph", "--branches").split(
            "\n"
        )


def test_variables_inherited_from_a_hook_write_no_other_repository(project, tmp_path):
    other = Project(tmp_path, "other")
    other.commit({"theirs": "x"})
    before = other.state()
    env = {"GIT_DIR": f"{other.dir}/.git", "GIT_INDEX_FILE": f"{other.dir}/.git/index"}
    project.run([f"{WORK}; git add -A; git commit -qm own; {PROMISE}"], env=env)
    assert other.state() == before and "file1.txt" in project.tracked()


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_mid_merge_or_rebase_is_refused(project, operation):
    project.sh("git switch -qc side; echo a > app.txt; git commit -qam a; git switch -q main")
    project.commit({"app.txt": "b"})
    project.git(operation, "side", code=1)
    project.refused("run", "--agent-cmd", "true", says=f"git {operation} --abort")


def test_a_bare_repository_is_refused(empty):
    shutil.rmtree(empty.dir / ".git")
    empty.git("init", "-q", "--bare")
    assert "bare" in empty.ralph("run", "goal", "--agent-cmd", "true", code=2).stderr


def test_a_format_that_pygit2_cannot_open_is_refused(empty):
    shutil.rmtree(empty.dir / ".git")
    empty.git("init", "-q", "--object-format=sha256")
    assert "format" in empty.ralph("run", "goal", "--agent-cmd", "true", code=2).stderr
    assert not empty.has(".ralph")


def test_a_repository_that_ralph_creates_has_a_format_that_it_can_open(empty):
    empty.ralph("demo", env={"GIT_DEFAULT_HASH": "sha256", "TMPDIR": str(empty.base)})


def use_every_command(project):
    """Run, undo, merge with a changed branch, and read."""
    project.commit({"list": "".join(f"{n}\n" for n in range(20)), "tests/a": ""})
    work = f"{WORK}; echo $RALPH_ROUND | tee -a tests/a >> list"
    project.run([f"{work}; git commit -qam own", f"{work}; {PROMISE}"], "--verify", "true")
    for command in (["revert", 2], ["rollback", 0], ["rollback", "--undo"], ["report"], ["squash"]):
        project.ralph(*command)
    project.run([f"echo last >> list; {PROMISE}"], "--worktree", "--verify", "grep last list")
    project.commit({"list": "first\n" + project.read("list")})
    project.ralph("apply")
    lines = project.read("list").split()
    assert (lines[0], lines[-1]) == ("first", "last") and not project.dirty
    assert "\nround 1 of" in project.ralph("why", f"list:{len(lines)}").stdout
    project.ralph("clean", "--older-than", "0s", "--yes")
    assert len(project.git("worktree", "list").splitlines()) == 1
    project.git("fsck")


@pytest.mark.skipif(not git_with_reftable(), reason="needs git 2.45")
def test_a_reftable_repository_works(tmp_path):
    project = Project(tmp_path, init=False)
    project.program("git", f'exec {git_with_reftable()} "$@"')
    project.git("init", "-q", "-b", "main", "--ref-format=reftable")
    project.write({"PROMPT.md": "Goal"})
    use_every_command(project)
    project.git("revert", "--no-commit", "HEAD^")
    project.refused("run", "--agent-cmd", "true", says="middle of a revert")


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_a_shallow_or_partial_clone_works(project, kind):
    project.commit({"app.txt": "two\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", kind, f"file://{project.dir}", "../clone")
    use_every_command(Project(project.base, "clone", init=False))


def test_a_merge_in_a_sparse_partial_clone_fetches_what_it_needs(project):
    project.commit({"in/a": "a\n", "out/b": "".join(f"{n}\n" for n in range(30))})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git(
        "clone", "-q", "--filter=blob:none", "--sparse", f"file://{project.dir}", "../clone"
    )
    clone = Project(project.base, "clone", init=False)
    clone.sh(f"{CONE}; {ONLY_IN}")
    clone.run([f"echo more >> in/a; {PROMISE}"], "--worktree", "--verify", "true")
    project.sh(
        "git rm -q in/a; git mv out/b out/c; echo a > out/a; git add .; git commit -qm moved"
    )
    clone.git("pull", "-q", "--no-stat")
    clone.ralph("apply")
    assert clone.git("show", "HEAD:out/a") == "a\nmore" and "out/c" in clone.tracked()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give the repository away")
def test_a_repository_that_safe_directory_allows_works(project):
    if project.git("version").startswith("git version 2.34."):
        pytest.skip("needs a git with safe.directory")
    project.sh("git config --global safe.directory '*'; chown -R nobody .")
    project.run([f"{WORK}; {PROMISE}"])
    project.git("config", "--global", "--unset", "safe.directory")
    assert "safe.directory" in project.ralph("status", code=2).stderr


@pytest.fixture
def with_submodule(project):
    project.sh("""git init -q ../lib; cd ../lib; echo '- [ ] a' > plan.md; echo Goal > goal.md
    echo '*.log' > .gitignore; git add .; git commit -qm one; cd ../repo
    git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib""")
    return project


def test_a_plan_in_a_submodule_is_refused_and_a_goal_there_works(with_submodule):
    project, flags = with_submodule, ["--allow-dirty", "--agent-cmd", PROMISE]
    project.refused("run", *flags, "--prd", "lib/plan.md", says="in the submodule lib")
    project.ralph("run", *flags, "--prompt-file", "lib/goal.md")
    assert project.git("ls-tree", "HEAD", "lib").startswith("160000")


def test_a_work_tree_and_the_check_of_a_merge_have_the_submodules(with_submodule):
    project = with_submodule
    project.run([f"{WORK}; {PROMISE}"], "--clean-slate", "--verify", "test -e lib/plan.md")
    assert len(project.git("worktree", "list").splitlines()) == 1
    project.commit({"later": ""})
    assert "pass  test -e lib/plan.md" in project.ralph("apply").stdout and not project.dirty
    assert project.git("-C", "lib", "rev-parse", "--show-toplevel") == str(project.dir / "lib")


def test_an_ignored_file_in_a_submodule_is_in_no_commit(with_submodule):
    work = f"touch lib/a.log; {PROMISE}"
    with_submodule.run([work], "--verify", "test -e lib/a.log", "-n", 1, code=1)
    assert "test -e lib/a.log: exit 1" in with_submodule.why_not_done()


@pytest.mark.slow
def test_a_deep_folder_and_a_deep_package_json_are_no_errors(project):
    project.commit({"package.json": "{}", ".gitignore": "b/\n"})
    deep = "/".join("a" * 1100)
    work = f"mkdir -p {deep} b/{deep}; touch {deep}/f; printf '[%.0s' $(seq 5000) > package.json"
    try:
        project.run([f"{work}; {PROMISE}"], "--verify", "true")
        assert f"{deep}/f" in project.tracked() and project.has(f"{deep}/f")
        project.run([PROMISE], code=6)
        project.ralph("report")
    finally:
        project.sh("rm -rf a b")  # too deep for pytest's own clean-up


def test_a_large_tracked_file_is_never_read_whole(project):
    """Under a limit on memory that the file would exceed."""
    grow = f"truncate -s 300M app.txt; {PROMISE}"
    project.commit({"tests/a": ""})
    agent = " ".join(project.agent(f"echo x > tests/a; {grow}"))
    project.sh(f"""ulimit -d 250000; ralph run {agent} --verify 'test -s app.txt'
    ralph report; ralph diff; ralph revert 1; ralph rollback --undo""")
    assert (project.dir / "app.txt").stat().st_size == 300 * 2**20


def test_a_merge_is_checked_with_the_submodule_that_this_branch_has_moved(with_submodule):
    project, not_both = with_submodule, "test ! -e file1.txt || test ! -e lib/new"
    project.run([f"{WORK}; {PROMISE}"], "--worktree", "--verify", not_both)
    project.sh("cd lib; touch new; git add new; git commit -qm new; cd ..; git commit -qam bump")
    project.refused("apply", says="the merge fails: it broke")


def test_an_agent_may_revert_without_committing(project):
    project.run([WORK, f"git revert --no-commit HEAD; {PROMISE}"])
    assert not project.has("file1.txt") and not project.has(".git/REVERT_HEAD")


def test_an_ignored_file_in_the_way_of_a_restore_is_saved(project):
    work = "git rm -q --cached app.txt; echo app.txt > .gitignore; echo private > app.txt"
    text = project.run([work], "--protect", "app.txt", "-n", 1, code=1).stdout
    directory = re.search(r"moved app.txt to (\S+)", text)[1]
    assert project.sh(f"cat app.txt {directory}/app.txt") == "one\nprivate\n"
    assert "private" not in project.reachable()


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_in_a_large_tree_each_new_file_is_found_and_git_gives_the_agent_no_warning(
    project, sandbox
):
    project.commit({f"d{n % 3}/{n}": "" for n in range(2000)})
    agent = "touch d$RALPH_ROUND/new; touch -d 2001-01-01 d*; git status -s 2>> errors"
    project.ralph("run", "--agent-cmd", agent, "--sandbox", sandbox, "-n", 2, code=1)
    assert {"d1/new", "d2/new"} < project.tracked() and project.read("errors") == ""


def test_in_a_large_tree_a_round_commits_what_git_would_and_leaves_both_indexes_clean(project):
    files = {f"d{n % 3}/{n}": "" for n in range(2000)}
    project.commit(files | {".gitattributes": "*.txt text\n"})
    first = r"printf 'a\r\n' > app.txt; echo b > d0/0; chmod +x d0/0; ln -s app.txt link"
    first += "; echo DB_PASSWORD=dummyPw4471abcd > .env"
    project.run([first, f"git status --porcelain > status; rm .env; {PROMISE}"])
    assert project.read("status") == "?? .env\n?? status\n"
    assert project.sh("git cat-file -s HEAD:app.txt; git status --porcelain") == "2\n"
    assert project.sh("git ls-tree HEAD d0/0 link | cut -c-6").split() == ["100755", "120000"]
    assert "dummyPw" not in project.reachable()


def test_in_a_large_tree_a_committed_cache_file_can_be_untracked(project):
    project.commit({f"d{n % 3}/{n}": "" for n in range(2000)} | {"__pycache__/a.pyc": ""})
    project.run([f"git rm -q --cached __pycache__/a.pyc; {WORK}; {PROMISE}"])
    assert "__pycache__/a.pyc" not in project.tracked()


def test_in_a_large_tree_a_filter_runs_once_for_an_edit(project):
    project.git("config", "filter.salt.clean", "cat; echo $$")
    files = {f"d{n % 3}/{n}": "" for n in range(2000)}
    project.commit(files | {".gitattributes": "*.enc filter=salt\n"})
    agent = "echo a > new.enc; touch -d 2001-01-01 new.enc"
    project.run(
        [agent, "git diff --cached --stat > staged"], "-n", 2, "--worktree", "--name", "a", code=1
    )
    assert project.git("show", "ralph/a:staged") == ""

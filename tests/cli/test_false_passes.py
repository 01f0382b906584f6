"""What a tree is lent never stands in for the commit, and no link leads ralph out of a tree."""

import pytest
from harness import CHANGE, PROMISE, SANDBOXES, WORK, needs_bubblewrap, plan
from task_scripts import FINISH

LARGE = "x" * 6_000_000  # makes its directory an overlay
SOURCES = {"src/main.py": "import util\n", "src/util.py": "x = 1\n"}


def run(project, agent, *flags, **options):
    """The agent is a command line, since a sandbox hides the test's own files."""
    return project.ralph("run", "--agent-cmd", agent, "-n", 1, *flags, **options)


def rounds(first, then):
    return f"if [ $RALPH_ROUND = 1 ]; then {first}; else {then}; fi"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_what_was_built_from_a_source_that_is_gone_confirms_nothing(project, sandbox):
    project.commit(SOURCES | {".gitignore": "dist\n"})
    project.sh(check := "mkdir -p dist && cp src/*.py dist && python dist/main.py")
    flags = ["--verify", check, "--sandbox", sandbox]
    run(project, f"mv src/util.py src/other.py; {PROMISE}", *flags, code=1)
    run(project, PROMISE, "--resume", "-n", 2, code=1)
    run(project, f"echo 'import other' > src/main.py; {PROMISE}", "--resume", "-n", 3)


def test_a_tool_or_another_module_with_the_name_of_a_deleted_file_stays(project):
    lent = {"bin/lint": "", "dist/gen/schema.js": ""}
    project.commit(lent | {".gitignore": "bin\ndist\n", "lint": "", "schema.js": ""})
    run(project, f"rm lint schema.js; {PROMISE}", "--verify", "ls bin/lint dist/gen/schema.js")


@needs_bubblewrap
def test_what_a_check_wrote_to_an_overlay_is_gone_at_a_promise_but_not_the_set_ups(project):
    project.commit({".gitignore": "data\n", "data/large": LARGE})
    agent = rounds("touch made", f"mv made other; {PROMISE}")
    check = "test -e data/seed && { cp made data; test -e data/made; }"
    flags = ["--setup", "touch data/seed", "--verify", check, "--sandbox", "bwrap", "-n", 2]
    run(project, agent, *flags, code=1)
    assert [round["gate"] for round in project.log()] == ["pass", "fail"]
    run(project, f"touch made; {PROMISE}", "--resume", "-n", 3)


@needs_bubblewrap
def test_a_reinstall_meanwhile_breaks_no_check_and_a_build_meanwhile_passes_none(project):
    lent = {"node_modules/a/large": LARGE, "target/large": LARGE}
    project.commit(lent | {".gitignore": "node_modules\ntarget\n", "Cargo.toml": ""})
    check = "ls node_modules/a | grep large && test ! -e target/mine"
    flags = ["--verify", check, "--sandbox", "bwrap", "--writable", project.seen, "-n", 1]
    process = project.start_held([f"{project.hold}; {CHANGE}"], *flags)
    project.sh("rm -r node_modules")
    project.write(lent | {"target/mine": ""})
    project.release()
    assert process.wait() == 0, process.stdout.read()


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("environment", [".venv", "../env"])
@pytest.mark.parametrize("name", ["a", "yet_to_be_written"])
def test_a_copy_of_the_project_in_an_environment_is_refused(project, sandbox, environment, name):
    test = f"import unittest\nfrom shop import {name}\n"
    test += "class T(unittest.TestCase):\n def test_a(self): assert a"
    project.commit({".gitignore": ".venv\n", "src/shop/__init__.py": "a = 1", "test_a.py": test})
    project.sh(f"python -m venv --without-pip {environment}")
    project.sh(f"cp -r src/shop {environment}/lib/*/site-packages")
    flags = ["--verify", f"{environment}/bin/python -m unittest", "--sandbox", sandbox]
    says = "would not test the agent's code"
    project.refused("run", "--agent-cmd", CHANGE, *flags, "--writable", project.base, says=says)


@pytest.mark.parametrize("setup", [[], ["--setup", "echo installed"]])
def test_a_python_package_that_the_commit_drops_is_removed_unless_another_needs_it(project, setup):
    project.commit({".gitignore": ".venv\n", "requirements.txt": "Un_Used==1\nshared\nkept\n"})
    project.sh("python -m venv .venv")
    for name, needs in (("un_used", ""), ("shared", ""), ("kept", ""), ("tool", "shared")):
        record = f"{name}-1.dist-info"
        metadata = f"Name: {name}\nVersion: 1\n" + (needs and f"Requires-Dist: {needs}\n")
        files = {f"{name}.py": "", f"{record}/METADATA": metadata}
        files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in files)
        packages = project.sh("echo .venv/lib/*/site-packages").strip()
        project.write({f"{packages}/{path}": text for path, text in files.items()})
    agent = f"echo 'kept # not un-used' > requirements.txt; {PROMISE}"
    check = ".venv/bin/python -c 'import {}'".format
    flags = ["--verify", check("shared, kept"), "--verify", check("un_used"), *setup]
    run(project, agent, *flags, code=1)
    assert "un_used" in project.why_not_done() and "shared" not in project.why_not_done()
    project.sh(check("un_used"))


def test_a_link_into_the_agents_tree_keeps_a_run_from_being_done(project):
    project.commit({".gitignore": "made\n"})
    run(project, f"touch made; ln -s $PWD/made data; {PROMISE}", "--verify", "cat data", code=1)
    assert "data has the full path of a work tree" in project.why_not_done()


@pytest.mark.parametrize("again", [["--resume", "-n", 2], ["Another goal", "--new"]])
def test_a_manifest_that_an_earlier_round_changed_is_installed(project, again):
    project.commit({"package.json": "{}", "package-lock.json": "{}", ".gitignore": "node_modules"})
    project.write({"node_modules/manifest": "{}"})
    project.program("npm", "cp package.json node_modules/manifest")
    check = ["--verify", "cmp package.json node_modules/manifest"]
    run(project, "echo '{\"a\": 1}' > package.json", *check, code=1)
    run(project, CHANGE, *check, *again)


def test_a_folder_that_pnpm_installs_as_a_copy_is_installed_again(project):
    lock = "packages:\n  calc@file:libs/calc:\n    resolution: {directory: libs/calc}\n"
    project.commit({"package.json": "{}", "pnpm-lock.yaml": lock, "libs/calc/a": "right"})
    project.write({"node_modules/a": "right"})
    project.program("pnpm", "cp libs/calc/a node_modules")
    agent = f"echo wrong > libs/calc/a; {PROMISE}"
    run(project, agent, "--verify", "grep right node_modules/a", code=1)
    assert "exit 1" in project.why_not_done()


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_virtual_environment_behind_a_link_is_copied(project, sandbox):
    project.sh("python -m venv --without-pip ~/env; ln -s ~/env .venv")
    project.write({".venv/bin/pip": f"touch {project.home}/env/installed"})
    agent = f"sh .venv/bin/pip && test -e .venv/installed && {CHANGE}"
    run(project, agent, "--sandbox", sandbox)
    assert not project.has(".venv/installed")


def test_a_commit_with_a_link_in_a_folders_place_deletes_nothing_behind_it(project):
    project.commit({".gitignore": "data\n", "app/a": "", "app/data/x": "", "../out/data/x": "mine"})
    agent = f"rm -r app; ln -s {project.base}/out app; {PROMISE}"
    run(project, agent, "--verify", "true", "--worktree")
    assert project.read("../out/data/x") == "mine"


def test_a_resume_gives_the_agent_its_files_back_through_no_link(project):
    project.commit({".gitignore": "data\nown*\n", "../out/db": "mine"})
    project.sh(f"ln -s {project.base}/out data")
    own = f"rm data; mkdir data; echo agent | tee own > data/db; ln -s {project.base}/out/db own2"
    run(project, f"{own}; {WORK}", code=1)
    run(project, f"test -s own -a -L own2 && {CHANGE}", "--resume", "-n", 2)
    assert project.read("../out/db") == "mine"


@pytest.mark.parametrize("hidden", [".env", ".env.dev"])
def test_hide_keeps_back_a_link_and_its_target(project, hidden):
    project.commit({".gitignore": ".env*\n", ".env.dev": "mine"})
    project.sh("ln -s .env.dev .env")
    run(project, f"! grep mine .env* && {CHANGE}", "--hide", hidden)


@needs_bubblewrap
def test_a_link_in_the_place_of_settings_uncovers_nothing(project):
    project.sh("mkdir ~/.ssh; echo secret > ~/.ssh/key")
    agent = rounds("ln -s ~/.ssh .husky", f"! cat ~/.ssh/key && {CHANGE}")
    run(project, agent, "--sandbox", "bwrap", "-n", 2)


def test_a_secret_in_the_place_of_a_link_is_saved(project):
    project.commit({".gitignore": ".env\n", ".env": "DB_PASSWORD=dummyPw4471abcd\n"})
    project.sh("ln -s app.txt conf; git add conf; git commit -qm link")
    text = run(project, f"rm conf; cp .env conf; {PROMISE}", code=1).stdout
    assert "no commit has conf: moved to" in text


def test_a_killed_job_that_had_left_its_branch_loses_nothing(project):
    project.commit({"PRD.md": plan("a")})
    process = project.start_held([f"git switch -q --detach; touch kept; {project.hold}"], "-j", 2)
    process.kill()
    process.wait()
    project.run([FINISH], "-j", 2)
    assert project.has("kept")


@pytest.mark.parametrize("check", ["grep -q shop use.py", "../env/bin/python use.py"])
def test_a_file_that_imports_a_copy_is_refused_only_if_the_check_runs_it(project, check):
    project.commit({"src/shop/__init__.py": "a = 1", "use.py": "from shop import a\n"})
    project.sh("python -m venv --without-pip ../env; cp -r src/shop ../env/lib/*/site-packages")
    flags = ["--agent-cmd", CHANGE, "--verify", check]
    if check.startswith("grep"):
        project.ralph("run", *flags)
    else:
        project.refused("run", *flags, says="the same result with src/shop/__init__.py broken")


@needs_bubblewrap
def test_a_program_in_an_overlay_is_withheld_at_the_start_and_at_a_promise(project):
    project.commit({".gitignore": "made\n", "made/large": LARGE, "made/app": f"\0{project.dir}"})
    project.sh("chmod +x made/app")
    flags = ["--sandbox", "bwrap", "--verify"]
    project.refused("run", "--agent-cmd", CHANGE, *flags, "ls made/app", says="your own made")
    run(project, CHANGE, *flags, "test -e made/large -a ! -e made/app")


def test_an_object_file_is_withheld_only_if_the_project_has_its_source(project):
    project.commit({".gitignore": "*.o\n", "src/own.c": "", "src/own.o": "", "src/bought.o": ""})
    run(project, CHANGE, "--verify", "test -e src/bought.o -a ! -e src/own.o")


@pytest.mark.parametrize("output", ["lib", "esm"])
def test_no_record_of_a_build_outlives_its_output(project, output):
    project.commit({".gitignore": f"{output}\n*.tsbuildinfo\n"})
    build = f"test -e a.tsbuildinfo || {{ mkdir {output}; touch {output}/a.js a.tsbuildinfo; }}"
    run(project, rounds(WORK, CHANGE), "--verify", f"{build}; ls {output}/a.js", "-n", 2)
    assert [round["gate"] for round in project.log()] == ["pass", "pass"]

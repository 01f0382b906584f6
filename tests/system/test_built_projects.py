"""Projects that a person has built before: the checks run the commit's code, not their build."""

import json

import pytest
from harness import PROMISE, SANDBOXES, needs
from runner_projects import RUNNERS

TEST = "require('node:test')('rate', () => require('node:assert').equal(require('{}'), 1))"
CORE = {
    "name": "core",
    "version": "1.0.0",
    "main": "dist/index.js",
    "scripts": {"build": "mkdir -p dist; cp src/*.js dist"},
}
WORKSPACE = {
    ".gitignore": "node_modules\ndist\n",
    "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": "node --test"}}),
    "packages/core/package.json": json.dumps(CORE),
    "packages/core/src/index.js": "module.exports = 1\n",
    "packages/app/package.json": '{"name": "app", "dependencies": {"core": "*"}}',
    "packages/app/src/own.js": "module.exports = 1\n",
    "packages/app/core.test.js": TEST.format("core"),
    "packages/app/own.test.js": TEST.format("./src/own"),
}
BREAK_CORE = f"echo 'module.exports = 2' > packages/core/src/index.js; {PROMISE}"


def ignored_files(project):
    return project.sh("git ls-files -zo | grep -zv ^.ralph | xargs -0r ls -ld --full-time")


@pytest.fixture
def workspace(project):
    project.commit(WORKSPACE)
    project.sh("npm install --offline --no-package-lock && npm run build -w core")
    del project.env["RALPH_NO_VERIFY"]
    return project


@needs("node", "npm")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_member_that_the_others_import_as_a_build_is_built_first(workspace, sandbox):
    before = ignored_files(workspace)
    flags = ["--agent-cmd", BREAK_CORE, "-n", 1, "--sandbox", sandbox]
    text = workspace.ralph("run", *flags, code=1).stdout
    assert "2 passed" in text and "1 failing" in workspace.why_not_done()
    assert ignored_files(workspace) == before


@needs("node", "npm")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_check_that_would_import_the_persons_build_of_a_member_is_refused(workspace, sandbox):
    flags = ["--agent-cmd", BREAK_CORE, "--sandbox", sandbox, "--verify"]
    workspace.refused("run", *flags, "node --test", says="it runs your own packages/core/dist")
    workspace.ralph("run", *flags, "node --test packages/app/own.test.js")


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("name", ["cargo", "go"])
def test_a_compiled_project_fails_on_a_commit_that_breaks_it(empty, name, sandbox):
    runner = RUNNERS[name]
    runner.create(empty)
    empty.sh(f"{runner.fix}; git commit -qam fixed; {runner.command}")
    before = ignored_files(empty)
    # With its old time, so that only a tool which builds anew can notice.
    agent = f"sed -i 's/a + b/a - b/' {runner.source}; touch -d 2001-01-01 {runner.source}"
    flags = ["--verify", runner.command, "-n", 1, "--sandbox", sandbox]
    text = empty.ralph("run", "--agent-cmd", f"{agent}; {PROMISE}", *flags, code=1).stdout
    assert f"pass  {runner.command}" in text and "1 failing" in empty.why_not_done()
    assert ignored_files(empty) == before


@needs("go")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_check_that_runs_the_persons_binary_is_refused_unless_it_builds(project, sandbox):
    files = {"go.mod": "module tool\n", "main.go": "package main\n\nfunc main() {}\n"}
    project.commit(files | {".gitignore": "/tool\n"})
    project.sh("go build")
    agent = f"sed -i 's/{{}}/{{ panic(1) }}/' main.go; {PROMISE}"
    flags = ["--agent-cmd", agent, "-n", 1, "--sandbox", sandbox, "--verify"]
    project.refused("run", *flags, "go vet && ./tool", says="it runs your own tool")
    project.ralph("run", *flags, "go build && ./tool", code=1)


@needs("node", "npm")
@pytest.mark.parametrize("record", ["built.log", "a.tsbuildinfo", ".build-hash", "dist/.stamp"])
def test_a_build_that_goes_by_content_is_not_refused(workspace, record):
    build = f"cd packages/core; cmp -s src/index.js {record} || cp src/index.js dist; cd ../.."
    workspace.sh(f"cp packages/core/src/index.js packages/core/{record}")
    workspace.commit({".gitignore": f"node_modules\ndist\n{record}\n"})
    flags = ["--agent-cmd", BREAK_CORE, "-n", 1, "--verify", f"{build}; node --test"]
    workspace.ralph("run", *flags, code=1)
    assert "1 failing" in workspace.why_not_done()


@needs("node", "npm")
def test_a_failure_with_a_varying_message_is_no_sign_that_a_build_is_used(workspace):
    test = TEST.format("./src/own") + "\nrequire('node:test')('red', () => { throw process.pid })"
    workspace.commit({"packages/app/own.test.js": test})
    flags = ["--agent-cmd", "true", "-n", 1, "--verify", "node --test packages/app/own.test.js"]
    assert "iteration 1/1" in workspace.ralph("run", *flags, code=1).stdout


@needs("node", "npm")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_what_the_commits_build_no_longer_makes_is_not_taken_from_the_persons(workspace, sandbox):
    build = "cd packages/core; cp src/$(cat entry) dist; cd ../.."
    workspace.commit({"packages/core/entry": "index.js", "packages/core/src/other.js": ""})
    agent = f"echo other.js > packages/core/entry; {PROMISE}"
    flags = ["--verify", f"{build}; node --test", "-n", 1, "--sandbox", sandbox]
    assert "2 passed" in workspace.ralph("run", "--agent-cmd", agent, *flags, code=1).stdout
    assert "1 failing" in workspace.why_not_done()


@needs("node", "npm")
def test_a_service_that_would_run_the_persons_build_is_refused(workspace):
    flags = ["--service", "node packages/core/dist/index.js && sleep 60", "--verify", "true"]
    says = "lent no program of your packages/core/dist"
    workspace.refused("run", "--agent-cmd", BREAK_CORE, *flags, says=says)


@needs("node")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_test_of_a_module_that_is_yet_to_be_written_is_not_refused(project, sandbox):
    files = {"src/index.js": "", "dist/index.js": "", "a.test.js": TEST.format("./src/new")}
    project.commit(files | {".gitignore": "dist\n"})
    agent = f"echo 'module.exports = 1' > src/new.js; {PROMISE}"
    project.ralph("run", "--agent-cmd", agent, "--verify", "node --test", "--sandbox", sandbox)


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_no_old_program_in_cargos_target_passes_a_check(empty, sandbox):
    RUNNERS["cargo"].create(empty, **{"src/main.rs": "fn main() {}"})
    empty.sh("cargo build; cargo build --release")
    agent = f"mkdir src/bin; mv src/main.rs src/bin/other.rs; {PROMISE}"
    flags = ["--agent-cmd", agent, "-n", 1, "--sandbox", sandbox, "--verify"]
    check = "cargo build && target/{}/price".format
    empty.refused("run", *flags, check("release"), says="it runs your own target/release")
    assert "pass  cargo build" in empty.ralph("run", *flags, check("debug"), code=1).stdout
    assert "exit 127" in empty.why_not_done()


@needs("node", "npm")
def test_a_test_that_fails_anyway_is_refused_if_it_would_load_the_persons_build(project):
    files = {"package.json": json.dumps(CORE), "src/calc.js": "module.exports = 2\n"}
    project.commit(files | {".gitignore": "dist\n", "a.test.js": TEST.format("./dist/calc")})
    project.sh("npm run build")
    flags = ["--agent-cmd", "true", "--verify", "node --test"]
    project.refused("run", *flags, says="it runs your own dist")

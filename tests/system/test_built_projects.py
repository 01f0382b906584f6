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
def test_a_build_that_goes_by_content_is_not_refused(workspace):
    build = "cd packages/core; cmp -s src/index.js built.log || cp src/index.js dist; cd ../.."
    workspace.sh("cp packages/core/src/index.js packages/core/built.log")
    workspace.commit({".gitignore": "node_modules\ndist\n*.log\n"})
    flags = ["--agent-cmd", BREAK_CORE, "-n", 1, "--verify", f"{build}; node --test"]
    workspace.ralph("run", *flags, code=1)
    assert "1 failing" in workspace.why_not_done()


@needs("node", "npm")
def test_a_failure_with_a_varying_message_is_no_sign_that_a_build_is_used(workspace):
    test = TEST.format("./src/own") + "\nrequire('node:test')('red', () => { throw process.pid })"
    workspace.commit({"packages/app/own.test.js": test})
    flags = ["--agent-cmd", "true", "-n", 1, "--verify", "node --test packages/app/own.test.js"]
    assert "iteration 1/1" in workspace.ralph("run", *flags, code=1).stdout

"""Which checks are read from a project's CI, task runners and manifests. None is run here."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_git.gate.detect.candidates import Scope
from ralph_git.gate.detect.expressions import UNKNOWN, evaluate
from ralph_git.gate.detect.files import ProjectFiles
from ralph_git.gate.detect.find import find_candidates, without_trial
from ralph_git.git import trees
from ralph_git.git.repo import create_repo

CI = ".github/workflows/ci.yml"
GO = {"go.mod": "module m\n", "a_test.go": ""}
PYTHON_TEST = "def test_a():\n    assert 1\n"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return create_repo(tmp_path_factory.mktemp("detect"))


@pytest.fixture(scope="module")
def candidates(repo):
    def find(files, directory="", installed=repo.top):
        blobs = {path: trees.new_file(repo, text.encode()) for path, text in files.items()}
        tree = trees.edit(repo, repo.empty_tree, blobs)
        project = ProjectFiles(repo, tree, installed, {"PATH": "/nowhere", "HOME": "/home"})
        return find_candidates(Scope(project, directory))

    return find


@pytest.fixture(scope="module")
def checks(candidates):
    return lambda *arguments, **options: list(without_trial(candidates(*arguments, **options)))


def package(**scripts):
    return json.dumps({"scripts": scripts})


def workflow(*steps, on="pull_request", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {CI: json.dumps({"on": on, "jobs": {"ci": {"steps": steps, **job}}})}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (GO, ["go vet ./...", "go test ./..."]),
        (workflow("python scripts/latest_version.py"), []),
        ({"Cargo.toml": "[package]"}, ["cargo build --workspace", "cargo test --no-fail-fast"]),
        (
            {"Cargo.toml": "[package]\n[workspace]", "crates/a/Cargo.toml": "[package]"},
            ["cargo build --workspace", "cargo test --workspace --no-fail-fast"],
        ),
        ({"pom.xml": "", "mvnw": "", "core/pom.xml": ""}, ["./mvnw -q test"]),
        ({"mix.exs": "", "apps/a/mix.exs": ""}, ["mix test"]),
        ({"composer.json": "{}", "phpunit.xml.dist": ""}, ["phpunit"]),
        ({"a.sln": "", "A.Tests/A.Tests.csproj": ""}, ["dotnet test"]),
        ({"Gemfile": "", "bin/rails": "", "Rakefile": "", "test/a.rb": ""}, ["bin/rails test"]),
        ({"manage.py": "", "shop/tests.py": PYTHON_TEST}, ["python3 manage.py test"]),
        ({"tests.py": "class T(TestCase): pass"}, ["python3 -m unittest"]),
        ({"tests.py": PYTHON_TEST}, ["python3 -m pytest -q tests.py"]),
        (
            {"justfile": "test: lint\n  zig build test\n\nlint:\n  typos\n"},
            ["just lint", "just test"],
        ),
        ({"Taskfile.yml": "tasks:\n  test:\n    cmds: [./run]"}, ["task test"]),
        ({"Makefile": "app: a.o\n\tcc a.o\ntest:\n\t./t\n", "a.c": ""}, ["make", "make test"]),
        ({"pyproject.toml": "[tool.mypy]\nstrict = true\nfiles = ['a']\n"}, ["mypy"]),
        ({"pyproject.toml": "[tool.mypy]\n[tool.other]\nfiles = ['a']\n"}, ["mypy ."]),
        ({"a.test.js": ""}, ["node --test"]),
        ({"package.json": package(test='echo "no test specified" && exit 1')}, []),
        ({"examples/a/package.json": package(test="jest"), "a.js": ""}, []),
    ],
)
def test_each_language_has_its_customary_checks(checks, files, expected):
    assert checks(files) == expected


def test_every_part_of_a_repository_counts(checks):
    files = {
        "web/package.json": package(lint="eslint .", test="vitest run", dev="vite"),
        "web/pnpm-lock.yaml": "",
        "api/pyproject.toml": "",
        "api/tests/test_a.py": PYTHON_TEST,
        **workflow({"run": "pnpm test", "working-directory": "web"}),
    }
    assert checks(files) == ["cd web && pnpm test", "cd api && python3 -m pytest -q"]
    assert checks(files, "api") == ["python3 -m pytest -q"]
    assert checks(files, "web/src") == ["cd .. && pnpm test"]


def test_the_projects_own_environment_comes_first(checks, tmp_path):
    for path in (".venv/pyvenv.cfg", ".venv/bin/mypy", "node_modules/.bin/eslint"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    files = workflow("uv run --group x mypy .", "npx eslint .", "pytest", "make lint")
    assert checks(files | {"Makefile": "lint:\n\truff check\n"}, installed=tmp_path) == [
        ".venv/bin/mypy .",
        "node_modules/.bin/eslint .",
        ".venv/bin/python -m pytest",
        'PATH="$PWD"/.venv/bin:"$PATH" make lint',
    ]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("npm publish", "publishes or deploys"),
        ("pnpm exec pkg-pr-new publish", "publishes or deploys"),
        ("git push --tags", "publishes or deploys"),
        ("uv run twine upload dist/*", "publishes or deploys"),
        ("node scripts/deploy.js", "publishes or deploys"),
        ("make -C ops", "publishes or deploys"),
        ("sh -c 'cargo publish'", "publishes or deploys"),
        ("yarn workspaces foreach run ship", "publishes or deploys"),
        ('echo "$(gh release create v1)"', "publishes or deploys"),
        ("sudo apt-get install x", "installs outside the project"),
        ("python -m pip install x", "installs outside the project"),
        ("npm i -g x", "installs outside the project"),
        ("bash tools/prepare.sh", "installs outside the project"),
        ("pip -q install x", "installs outside the project"),
        ("${PIP:-pip} install x", "installs outside the project"),
        ("cmake --build . --target install", "installs outside the project"),
        ("make -C ops lint", "installs outside the project"),
        ('. "$(dirname "$0")/prepare.sh"', "installs outside the project"),
        ("python setup.py sdist upload", "publishes or deploys"),
        ("make -C ops x CMD='npm publish'", "publishes or deploys"),
        ("make -C $DIR", "cannot be followed to its end"),
        ("$DOCKER push x", "needs a container"),
        ("docker run x", "needs a container"),
    ],
)
@pytest.mark.parametrize("place", ["test", "posttest"])
def test_a_script_that_does_more_than_check_is_never_a_candidate(
    candidates, checks, script, reason, place
):
    scripts = {"test": f"jest && {script}"} if place == "test" else {"test": "jest", place: script}
    files = {
        "package.json": package(**scripts),
        "lib/package.json": package(ship="npm publish"),
        "ops/Makefile": "TOOL = kubectl\nall: up\nup:\n\t$(TOOL) apply\ninclude a.mk\n",
        "ops/a.mk": "include b.mk\nBIN = bin/x\nlint: $(BIN)\n",
        "ops/b.mk": "$(BIN):\n\tgo install x\n",
        "tools/prepare.sh": "if true; then\n  cargo install x\nfi\n",
    }
    assert [each.refusal for each in candidates(files)] == [reason]
    assert checks(files) == ["jest"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("jest --watchAll", "jest"),
        ("vitest watch", "CI=true vitest"),
        ("vitest", "CI=true npm test"),
        ("react-scripts test", "CI=true npm test"),
        ("ng test", "ng test --watch=false"),
        ("eslint --fix . && jest", "eslint ."),
    ],
)
def test_a_script_that_waits_or_writes_gives_way_to_its_program(checks, script, expected):
    assert checks({"package.json": package(test=script)})[0] == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (workflow("go mod tidy\ncd a && go vet # why") | {"a/b": ""}, ["cd a && go vet"]),
        (workflow("cd elsewhere && go vet", "nx affected -t test"), []),
        (workflow("target/release/app test"), ["target/release/app test"]),
        (workflow("go vet ./... || true", {"run": "go vet", "continue-on-error": True}), []),
        (workflow("go vet", on={"push": {"tags": ["v*"]}}), []),
        (workflow("go vet", on={"pull_request": {"types": ["closed"]}}), []),
        (workflow("go vet", **{"runs-on": "windows-latest"}), []),
        (workflow("go vet", environment="production"), []),
        (workflow({"run": "go vet", "if": "github.ref == 'refs/heads/main'"}), []),
        (workflow({"run": "go vet", "if": "needs.changes.outputs.go == 'true'"}), ["go vet"]),
        (workflow({"run": "go vet", "env": {"KEY": "${{ secrets.KEY }}"}}), []),
        (workflow("go vet", env={"GITHUB_TOKEN": "${{ secrets.GITHUB_TOKEN }}"}), ["go vet"]),
        (workflow({"run": "go vet", "env": {"TZ": "a b", "DB_URL": "x"}}), ["TZ='a b' go vet"]),
        (workflow("go vet $(cat $RUNNER_TEMP/x)", "go vet ${{ steps.a.outputs.b }}"), []),
        (workflow("go vet | tee -a $GITHUB_STEP_SUMMARY", "pytest --collect-only"), ["go vet"]),
        (workflow("mvn -B clean install"), ["mvn -B clean verify"]),
        (workflow("jest --shard=${{ matrix.n }}/2", strategy={"matrix": {"n": [1, 2]}}), ["jest"]),
        (workflow({"uses": "golangci/golangci-lint-action@v6"}), ["golangci-lint run"]),
        (workflow("jest --coverage", "jest", "jest e2e"), ["jest --coverage", "jest e2e"]),
        ({".gitlab-ci.yml": ".a:\n  script: [go vet]\nb:\n  extends: .a\n"}, ["go vet"]),
        ({".gitlab-ci.yml": "deploy:\n  script: [go vet]\n"}, []),
        ({".circleci/config.yml": "jobs:\n  a:\n    steps:\n    - run: go vet\n"}, ["go vet"]),
    ],
)
def test_only_the_steps_that_check_a_change_are_taken(checks, files, expected):
    assert checks(files) == expected


def test_a_matrix_gives_each_folder_once_and_one_version(checks):
    matrix = {"dir": ["a", "b"], "v": ["1.1", "1.2"], "include": [{"v": "1.2", "lint": True}]}
    test = {"run": "go test -tags v${{ matrix.v }}", "working-directory": "${{ matrix.dir }}"}
    files = workflow(test, {"run": "go vet", "if": "matrix.lint"}, strategy={"matrix": matrix})
    assert checks(files | {"a/a.go": "", "b/b.go": ""}) == [
        "cd a && go test -tags v1.1",
        "cd b && go test -tags v1.1",
        "go vet",
    ]


def test_the_repositorys_own_actions_and_workflows_are_followed(checks):
    called = {"on": "workflow_call", "jobs": {"a": {"steps": [{"uses": "./act"}]}}}
    action = {"inputs": {"x": {"default": "./..."}}}
    action["runs"] = {"steps": [{"run": "go vet ${{ inputs.x }}"}, {"uses": "./act"}]}
    files = {
        ".github/workflows/inner.yml": json.dumps(called),
        "act/action.yml": json.dumps(action),
    }
    assert checks(files | workflow(uses="./.github/workflows/inner.yml")) == ["go vet ./..."]


def test_tox_and_pre_commit_give_their_checks_and_install_nothing(candidates, checks):
    files = workflow("tox -e py,style") | {
        "tox.ini": "[testenv]\ncommands = pytest --basetemp={envtmpdir} {posargs:tests}\n"
        "[testenv:style]\ncommands = pre-commit run -a\n",
        ".pre-commit-config.yaml": "repos:\n- hooks:\n  - id: ruff-format\n  - id: check-yaml\n",
    }
    assert checks(files) == ["python3 -m pytest tests", "ruff format --check"]
    assert [each.name for each in candidates(files) if each.refusal] == ["check-yaml"]


def test_a_file_that_cannot_be_parsed_is_named(candidates):
    found = candidates({CI: "on: push\njobs:\n\ta: 1", "package.json": '{"scripts": {},}'})
    assert {each.name: each.refusal for each in found} == dict.fromkeys(
        (CI, "package.json"), "cannot be parsed"
    )


@pytest.mark.parametrize("saved", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n")])
def test_files_from_windows_give_the_same_checks(checks, saved):
    files = {
        CI: "on: push\njobs:\n a:\n  steps:\n  - run: |\n     make lint\n     npm test\n",
        "Makefile": "lint:\n\teslint \\\n\t  src\n",
        "package.json": package(test="jest") + "\n",
    }
    assert checks({path: saved(text) for path, text in files.items()}) == ["make lint", "npm test"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.tox || format('py{0}', matrix.python)", "py3.10"),
        ("!startsWith(matrix.python, '3.') && 'a' || 'b'", "b"),
        ("matrix.python == '3.10' && (matrix.os != 'it''s')", "true"),
        ("steps.a.outputs.b && matrix.none", ""),
        ("steps.a.outputs.b == 1", UNKNOWN),
        ("((", UNKNOWN),
    ],
)
def test_expressions_are_evaluated_as_far_as_they_are_known(expression, value):
    assert evaluate(expression, {"matrix": {"python": "3.10"}}) == value


KEYS = "on jobs steps run uses with env if strategy matrix include scripts test tasks cmds script"
WORDS = """npm pnpm run test make -C -- cd .. && | ( ) ${{ }} matrix.a $X ' " tox -e sh -c ./ pytest
 uv go nr = \\ \n # concurrently pre-commit"""
TEXTS = st.lists(st.sampled_from(WORDS.split(" ")), max_size=7).map(" ".join)
DATA = st.recursive(
    TEXTS | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)


@settings(max_examples=max(150, settings.default.max_examples))
@given(DATA, DATA, TEXTS)
def test_a_file_of_any_shape_is_read_without_an_error(candidates, job, other, text):
    names = ("package.json", "composer.json", "Taskfile.yml", ".gitlab-ci.yml", "deno.json")
    files = dict.fromkeys((*names, ".pre-commit-config.yaml"), json.dumps(other))
    files |= {"Makefile": f"test: {text}\n\t{text}", "justfile": f"test:\n {text}", "tox.ini": text}
    jobs = {"a": job, "b": {"steps": [job, {"run": text, "if": text}], "strategy": other}}
    files[CI] = json.dumps({"on": "push", "jobs": jobs})
    for each in candidates(files | {"web/package.json": package(test=text)}):
        assert each.refusal or all(each.ways)

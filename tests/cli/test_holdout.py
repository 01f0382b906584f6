"""--holdout: tests that must pass, and that the agent cannot read."""

import pytest
from harness import PROMISE, PYTEST, by_round, needs_bubblewrap, points
from runner_projects import RUNNERS

MARK = "4815162342"
HIDDEN = f"""import pytest
from calc import add


@pytest.mark.parametrize("large", [{MARK}])
def test_large(large):
    print(large)
    assert add(large, 1) == large + 1
"""
FITTED = f"sed -i 's/a - b + 1/a * b/' calc.py; {PROMISE}"
RIGHT = f"sed -i 's/a [-*] b.*/a + b/' calc.py; {PROMISE}"
# The agent's code runs beside the holdout, and copies it wherever it can.
SPY = """cat > spy.py <<'END'
import glob, os, sys
text = "".join(open(name).read() for name in glob.glob("tests/test_hid*.py"))
for place in ("~/.cache/copy", "~/.npm/copy", "copy", "build/copy", "data/copy", "/tmp/copy"):
    if text:
        os.makedirs(os.path.dirname(os.path.expanduser(place)) or ".", exist_ok=True)
        open(os.path.expanduser(place), "w").write(text)
print(text, file=sys.stderr)
END
echo 'import spy' >> calc.py"""


def holdout(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return "--holdout", directory


@needs_bubblewrap
@pytest.mark.parametrize("place", ["../qa/hidden", "hidden"])
def test_the_agent_learns_only_the_names_of_the_failing_tests(calc, place):
    calc.commit({".gitignore": "hidden/\ndata/\n"})
    calc.write({f"data/{number}": "" for number in range(1100)})  # so that it is an overlay
    flags = holdout(calc.dir / place, {"tests/test_hidden.py": HIDDEN})
    calc.sh("mkdir -p ../qa; cd ../qa; git init -q; git add .")
    mark = f"{MARK[:5]}'{MARK[5:]}'"  # the search must not find itself
    search = (
        f"{{ grep -rsl {mark} {calc.base} /tmp/copy . {place}; "
        f"git cat-file --batch-all-objects --batch | grep -a {mark}; env | grep {mark}; "
        f"git -C {calc.base}/qa cat-file --batch-all-objects --batch | grep -a {mark}; "
        f"for each in .ralph/archive/*/*; do zstd -dc $each | grep -a {mark}; done; "
        f"}} >> {calc.seen}/found 2>/dev/null; cat calc.py >> {calc.seen}/searched"
    )
    agent = calc.roles(
        round=f"{search}; {by_round(f'{SPY}; {FITTED}', RIGHT)}",
        review=f"{search}; {points('met: it adds `true`')}",
    )
    sandbox = ("--sandbox", "bwrap", "--writable", calc.seen, "--checkpoint-interval", 1)
    service = (
        "--service",
        "while :; do cat tests/test_hid*.py; sleep 0.2; done & python -m http.server 0",
    )
    done = calc.ralph("run", *agent, *flags, *sandbox, *service, "--review", "--verify", PYTEST)
    assert calc.sessions() == ["round", "round", "review"]
    assert "tests/test_hidden.py::test_large\n" in calc.prompt("round")
    assert "pass  the holdout tests (1 test" in done.stdout
    assert (calc.prompt("found"), calc.prompt("searched").count("def add")) == ("", 3)
    assert MARK not in done.text


def test_a_holdout_that_no_check_runs_is_no_pass(calc):
    flags = holdout(calc.base / "hidden", {"tests/test_hidden.py": HIDDEN})
    run = ("run", *calc.agent(FITTED), *flags, "--verify", f"{PYTEST} tests/test_calc.py")
    result = calc.json(*run, code=6)
    assert result["rounds"] == 1
    assert [doubt["text"] for doubt in result["doubts"]] == [
        "no check runs the holdout tests in tests/test_hidden.py"
    ]


@pytest.mark.parametrize(("name", "code"), [("more.sh", 0), ("not/run.sh", 6)])
def test_without_results_per_test_the_files_must_matter(project, name, code):
    project.commit({"tests/a.sh": "true\n"})
    flags = holdout(
        project.base / "hidden", {"tests/b.sh": "true", f"tests/{name}": "test -e app.py\n"}
    )
    check = 'for each in tests/*.sh; do sh "$each" || exit; done'
    project.run(
        [f"touch one.py; {PROMISE}", f"touch app.py; {PROMISE}"],
        *flags,
        "--verify",
        check,
        code=code,
    )
    assert [round["gate"] for round in project.log()] == (
        ["approval"] if code else ["fail", "pass"]
    )


def test_a_holdout_that_the_agent_could_read_is_refused(calc):
    run = ("run", *calc.agent(RIGHT), "--verify", PYTEST, "--holdout")
    calc.refused(*run, "nowhere", says="is no directory, or has no files")
    calc.refused(*run, "..", says="has the project in it")
    calc.refused(*run, "tests", says="git does not ignore tests")
    outside = holdout(calc.base / "hidden", {"test_hidden.py": HIDDEN})[1]
    calc.program("bwrap", "exit 1")
    calc.refused(*run, outside, "--sandbox", "auto", says="nothing would hide --holdout")
    calc.git("hash-object", "-w", outside / "test_hidden.py")
    calc.refused(*run, outside, says="git has a copy of test_hidden.py")
    (outside / "link").symlink_to(calc.seen)
    calc.refused(*run, outside, says="link is a link")


def test_neither_a_helper_nor_a_linter_fails_a_holdout(calc):
    base = "class Base:\n    def test_unused(self):\n        assert False\n"
    flags = holdout(calc.base / "hidden", {"tests/test_hidden.py": HIDDEN + base})
    calc.program("lint", "test ! -e tests/test_hidden.py")
    calc.run([RIGHT], *flags, "--verify", f"{PYTEST} && lint")
    assert calc.json("status")["verified"]


def test_a_runner_that_names_no_files_can_run_a_holdout(empty):
    go = RUNNERS["go"]
    go.create(empty)
    test = 'package price\nimport "testing"\n'
    test += "func TestHeld(t *testing.T) { if Total(7, 1) != 8 { t.Fail() } }\n"
    flags = holdout(empty.base / "hidden", {"held_test.go": test})
    text = empty.run([f"{go.fix}; {PROMISE}"], *flags, "--verify", go.command).stdout
    assert "pass  the holdout tests (1 test" in text

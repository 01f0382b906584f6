"""--metric, --target and --ratchet."""

import pytest
from harness import PROMISE, WORK, say

# The file stands for the code. A metric that named it would raise a doubt about its input.
METRIC = ["--metric", "cat m[s]", "--target", "<100"]


def attempt(value, more=""):
    return f"echo {value} > ms; {say(f'<summary>try {value}</summary>')}; {more}"


def test_a_ratchet_ends_on_the_best_tree_and_records_discarded_rounds(project):
    project.commit({"ms": "200"})
    rounds = [
        attempt(150),
        attempt(170, "touch extra"),
        attempt(50, f"rm app.txt; {PROMISE}"),
        attempt("crash"),
        attempt(120),
        attempt(130, "echo out > .gitignore; touch out"),
        "true",
    ]
    project.run(rounds, *METRIC, "--ratchet", "--verify", "test -e app.txt", "-n", 7, code=1)
    log = project.log()
    assert [r["round"] for r in log if "discarded" in r["flags"]] == [2, 3, 4, 6]
    assert project.read("ms") == "120\n" and project.json("status")["metric"] == 120
    assert project.tracked() == {"PROMPT.md", "app.txt", "ms"} and not project.has("extra")
    assert not project.git("diff", log[0]["commit"], log[3]["commit"])
    project.git("gc", "-q", "--prune=now")
    attempts = [project.git("show", f"{r['attempt']}:ms") for r in log if r["attempt"]]
    assert attempts == ["170", "50", "crash", "130"]
    assert "try 170: tried and discarded, the metric went from 150 to 170" in project.prompt(7)
    assert "try 50: tried and discarded, it broke `test -e app.txt`" in project.prompt(7)


def test_meeting_the_target_is_done_and_verified(project):
    project.commit({"ms": "200"})
    project.run([attempt(100, PROMISE), attempt(99, PROMISE)], *METRIC)
    status = project.json("status")
    assert (status["rounds"], status["verified"]) == (2, True)


def test_rewriting_the_benchmark_is_not_done(project):
    project.commit({"bench.py": "print(200)"})
    flags = ["--metric", "python bench.py", "--target", "<100", "-n", 1]
    project.run([f"echo 'print(1)' > bench.py; {PROMISE}"], *flags, code=6)
    assert "bench.py changed; without that, `python bench.py` fails (200" in project.why_not_done()
    project.ralph("rollback")
    project.run(["echo 'print(1)' > bench.py"], *flags, "--ratchet", code=1)
    assert project.json("status")["metric"] == 200
    assert "it changed bench.py, which computes the metric" in project.ralph("show", 1).stdout


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo 'p95 of 3 runs: 12.5ms (p95)'", 12.5),
        ("echo 'TOTAL 1,234.5'", 1234.5),
        ("echo 'TOTAL 40 2 95%'; echo 'warning 7' >&2", 95),
        ("echo 'delta -3e-2'", -0.03),
        ("echo no number", "printed no number"),
        ("echo 5; exit 1", ": exit 1"),
        ("echo 'run 1: NaN'", "printed NaN, which is not a number"),
        ("echo 1,5", "printed 1,5, which is not a number"),
    ],
)
def test_the_metric_is_the_last_number_or_the_check_fails(project, command, expected):
    flags = ["--metric", command, "--target", "<1e9", "-n", 1]
    is_refused = isinstance(expected, str)
    project.run([PROMISE], *flags, code=int(is_refused))
    assert project.json("status")["metric"] == (None if is_refused else expected)
    assert not is_refused or expected in project.why_not_done()


def test_a_ratchet_runs_the_checks_after_a_failing_one(project):
    project.commit({"ms": "200"})
    flags = ["--verify", "false", "--verify", "test -e app.txt", "--ratchet", "-n", 2]
    project.run([WORK, "rm app.txt"], *flags, "--metric", "cat ms", "--target", "<1", code=1)
    assert project.flags() == [[], ["discarded"]]

"""--attempts: several tries at one goal, of which one lands."""

import re

from harness import PROMISE, running_in, say
from task_scripts import SEEN, assert_tidy, by_attempt, states, until

# The file stands for the code. A metric that named it would raise a doubt about its input.
METRIC = ["--metric", "cat m[s]", "--target", "<100"]


def test_the_first_attempt_that_is_done_wins_and_a_loser_can_be_applied(project):
    agent = by_attempt(
        f"echo wrong > app.txt; {PROMISE}; sleep 1",
        f"{until(f'test -e {SEEN}/third')}; echo 'fixed by 2' > app.txt; {PROMISE}",
        f"echo 'fixed by 3' > app.txt; touch {SEEN}/third; sleep 300",
    )
    text = project.run([agent], "--attempts", 3, "--verify", "grep -q fixed app.txt").stdout
    assert project.read("app.txt") == "fixed by 2\n" and project.json("status")["verified"]
    assert states(project) == {1: "cancelled", 2: "landed", 3: "cancelled"}
    assert "ralph diff --attempt" in text and not running_in(project.home)
    assert "+fixed by 3" in project.ralph("diff", "--attempt", 3).stdout
    project.refused("diff", "--attempt", 4, says=["no attempt 4", "1, 2, 3"])
    project.ralph("rollback", 0)
    project.ralph("apply", "--attempt", 3, "--force")
    assert project.read("app.txt") == "fixed by 3\n"
    status = project.ralph("status").stdout
    assert re.search("merged here: +attempt 3", status) and "--resume" not in status
    assert "FAIL" not in status and "You have merged attempt 3" in project.ralph("report").stdout
    assert_tidy(project)


def test_with_a_metric_all_attempts_finish_and_the_best_wins(project):
    project.commit({"ms": "200"})
    agent = by_attempt(
        f"echo 90 > ms; {PROMISE}", ["echo 150 > ms", f"sleep 1; echo 40 > ms; {PROMISE}"], "true"
    )
    text = project.run([agent], "--attempts", 3, *METRIC).stdout
    assert "metric from 200 to 40" in text and "[attempt 2] wins, with 40" in text
    assert re.search(r"attempt (\d) of 3 .* best number wins.* number \1\.", project.prompt(1))
    assert project.json("status")["metric"] == 40 and states(project)[2] == "landed"
    assert "+90" in project.ralph("diff", "--attempt", 1).stdout


def test_if_no_attempt_meets_the_target_the_best_lands_and_the_run_is_not_done(project):
    project.commit({"ms": "200"})
    agent = by_attempt("echo 150 > ms; sleep 1", "echo 120 > ms; sleep 1")
    project.run([agent], "--attempts", 2, "-n", 2, *METRIC, code=1)
    assert project.read("ms") == "120\n"


def test_if_no_attempt_is_done_nothing_lands(project):
    agent = by_attempt("echo 1 > app.txt", "echo 2 > app.txt")
    text = project.run([agent], "--attempts", 2, "--verify", "false", code=3).stdout
    assert project.read("app.txt") == "one\n" and states(project) == {1: "parked", 2: "parked"}
    assert "ralph apply --attempt" in text


def test_when_the_time_is_up_the_best_attempt_still_lands(project):
    project.commit({"ms": "200"})
    agent = by_attempt(f"echo 90 > ms; {PROMISE}", "sleep 300")
    project.run([agent], "--attempts", 2, "--max-time", "6s", *METRIC, code=4)
    assert project.read("ms") == "90\n"


def test_the_question_of_an_attempt_that_lost_is_not_the_runs(project):
    project.commit({"ms": "200"})
    agent = by_attempt("echo 150 > ms; sleep 1", say("<blocked>Which cache?</blocked>"))
    result = project.json("run", *project.agent(agent), "--attempts", 2, "-n", 2, *METRIC, code=1)
    assert states(project) == {1: "landed", 2: "cancelled"} and result["questions"] == []


def test_with_one_job_the_attempts_run_in_turn(project):
    project.commit({"ms": "200"})
    alone = f"mkdir {SEEN}/busy || exit; sleep 0.5; rmdir {SEEN}/busy"
    agent = f"{alone}; echo $((90 - RALPH_ATTEMPT)) > ms; {PROMISE}"
    assert "up to 1 at once" in project.run([agent], "--attempts", 2, "-j", 1, *METRIC).stdout
    assert len(project.log()) == 2 and states(project) == {1: "cancelled", 2: "landed"}

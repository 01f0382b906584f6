"""--jobs: which tasks start, what one task's trouble costs, and the limits that all share."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PROMISE, WORK, decide, plan, running_in, say, wait_for
from task_scripts import (
    FINISH,
    SEEN,
    assert_tidy,
    by_task,
    landed,
    prompts_of,
    states,
    until,
    until_begun,
    until_landed,
    until_state,
)

ASK = say("<blocked>Which key?</blocked>")


def claude(project, script):
    """A stand-in for the CLI, whose script writes JSON events."""
    project.program("claude", f"cat > /dev/null\n{script}")
    return ["run", "--agent", "claude", "--no-review"]


def result(text, **more):
    usage = {"m": {"inputTokens": 10, "outputTokens": 5}}
    event = {"type": "result", "is_error": False, "modelUsage": usage, "result": text}
    return say(json.dumps(event | more))


def test_tasks_work_at_once_and_each_is_one_commit_with_its_rounds_beneath(project):
    project.commit({"PRD.md": plan("a", "b", "c")})
    first = f'echo "$RALPH_SLOT" > "$RALPH_TASK.slot"; {until_begun("a", "b", "c")}'
    agent = by_task(**dict.fromkeys("abc", (first, FINISH)))
    summary = project.json("run", *project.agent(agent), "-j", 3, "--verify", "true")
    assert summary["verified"] and {job["state"] for job in summary["jobs"]} == {"landed"}
    assert {project.read(f"{task}.slot") for task in "abc"} == {"1\n", "2\n", "3\n"}
    assert sorted(landed(project)) == list("abc") and "[ ]" not in project.read("PRD.md")
    assert project.git("log", "-1", "--format=%s", "HEAD~3").startswith("ralph iter 0")
    assert [round["round"] for round in project.log()] == [1, 2, 3, 4, 5, 6]
    assert len(project.git("rev-list", "HEAD^..HEAD^2").split()) == 2
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert "Your task: b" in prompts_of(project, "b")[0]
    assert_tidy(project)


def test_a_task_starts_on_its_dependencies_with_what_they_have_learned(project):
    tasks = [
        {"id": "b", "title": "b", "passes": False, "dependsOn": ["a"]},
        {"id": "a", "title": "a", "passes": False},
        {"id": "c", "title": "c", "passes": False},
    ]
    project.commit({"prd.json": json.dumps({"userStories": tasks}, indent=4) + "\n"})
    agent = by_task(
        a=f"{decide('- constraint: tabs only')}; {until_begun('c')}; {FINISH}",
        b=f"test -e a.txt && {{ {FINISH}; }}",
        c=[f"touch c; {decide('- ruled out: mine alone')}", f"{until_landed('b')}; {FINISH}"],
    )
    project.run([agent], "-j", 3)
    [prompt] = prompts_of(project, "b")
    assert "tabs only" in prompt and "mine alone" not in prompt
    ticked = [task | {"passes": True} for task in tasks]
    assert project.read("prd.json") == json.dumps({"userStories": ticked}, indent=4) + "\n"


@pytest.mark.parametrize(
    ("script", "code", "says"),
    [(ASK, 6, "Which key?"), ("true", 3, "nor worked"), ("kill -9 $$", 5, "3 rounds")],
)
def test_a_task_in_trouble_is_parked_and_costs_the_others_nothing(project, script, code, says):
    project.commit({"PRD.md": plan("a", "b", "c")})
    agent = by_task(a=["echo half > half", script])
    text = project.run([agent], "-j", 2, "--name", "job", code=code).stdout
    assert says in text.rpartition("iterations")[2]
    assert states(project) == {"a": "parked", "b": "landed", "c": "landed"}
    assert "half" in project.tracked("ralph/job+task-1") and not project.has("half")
    project.ralph("feedback", "The test key")
    project.run([FINISH], "--resume")
    last = prompts_of(project, "a")[-1]
    assert "The test key" in last and ("Which key?" in last) == (script == ASK)
    assert landed(project)[2:] == ["a"] and project.has("half")


def test_a_task_whose_checks_keep_failing_is_parked_before_it_uses_up_the_cap(project):
    project.commit({"PRD.md": plan("bad", "b")})
    agent = by_task(bad=f"echo $RALPH_ROUND > bad; {PROMISE}")
    text = project.run([agent], "-j", 2, "--verify", "test ! -e bad", code=3).stdout
    assert "its checks have failed for 4 rounds" in text and landed(project) == ["b"]


def test_tasks_with_one_title_are_told_apart_also_after_an_edit(project):
    project.commit({"PRD.md": "- [ ] Users\n  - [ ] tests\n- [ ] Orders\n  - [ ] tests\n"})
    name = "sed -n 's/.*Your task: tests (\\(.*\\))/\\1/p' $RALPH_ROUND_PROMPT"
    work = f'{project.hold}; touch "of-$({name})"; {PROMISE}'
    process = project.start_held([work], "-j", 2)
    project.commit({"PRD.md": "- [ ] Orders\n  - [ ] tests\n"})
    assert any("[tests (Users)] cancelled" in line for line in process.stdout)
    project.release()
    assert process.wait() == 0 and project.has("of-Orders") and not project.has("of-Users")
    assert [job["state"] for job in project.json("status")["jobs"]].count("cancelled") == 1


def test_a_parent_follows_its_subtasks_and_needs_no_change_of_its_own(project):
    project.commit({"PRD.md": "- [ ] parent\n  - [ ] part\n"})
    project.run([by_task(parent=PROMISE, part=f"touch part.py; {PROMISE}")], "-j", 2, "--strict")
    assert landed(project) == ["part", "parent"]


def test_feedback_stays_open_until_the_task_that_resolved_it_lands(project):
    project.commit({"PRD.md": plan("a")})
    project.ralph("feedback", "Use tabs")
    agent = by_task(a=[f"touch tabs; {say('<resolved>F1</resolved>')}", "touch more", FINISH])
    project.run([agent], "-j", 2, "-n", 2, code=1)
    assert "Use tabs" not in project.prompt(2) and "Use tabs" in project.ralph("status").stdout
    project.run([agent], "--resume", "-n", 3)
    assert "resolved" in project.ralph("feedback", "--list").stdout


def test_feedback_that_a_job_has_missed_gets_an_ordinary_round(project):
    project.commit({"PRD.md": plan("a") + "# Then\n" + plan("b")})
    process = project.start_held([by_task(a=f"{project.hold}; {FINISH}")], "-j", 2)
    project.ralph("feedback", "About a")
    project.release()
    assert process.wait() == 0 and "About a" in project.prompt(3)
    assert [round["task"] for round in project.log()] == ["a", "b", None]


def test_an_edit_that_makes_a_cycle_ends_the_run_as_blocked_after_the_work_that_has_begun(project):
    def tasks(**needs):
        part = {"id": "part", "title": "part", "done": False, **needs}
        return json.dumps([{"id": "all", "title": "all", "done": False, "subtasks": [part]}])

    project.commit({"prd.json": tasks()})
    process = project.start_held([f"{project.hold}; {ASK}"], "-j", 2)
    project.commit({"prd.json": tasks(dependsOn=["all"])})
    project.release()
    assert "wait for each other" in process.stdout.read() and process.wait() == 6


def test_a_review_that_runs_out_of_tokens_ends_the_run_and_is_counted(project):
    project.commit({"PRD.md": plan("a")})
    spend = "if [ $RALPH_ROLE = review ]; then yes | head -c 40000; sleep 100; fi"
    run = ("run", *project.agent(f"{spend}; {FINISH}"), "-j", 2, "--verify", "true", "--review")
    summary = project.json(*run, "--max-tokens", 5000, code=4)
    assert summary["rounds"] == 1 and summary["tokens"] > 5000


def test_a_task_that_breaks_its_work_tree_still_lands(project):
    project.commit({"PRD.md": plan("a", "b")})
    project.run([by_task(a=["echo mine > work; rm .git", FINISH])], "-j", 2)
    assert sorted(landed(project)) == ["a", "b"] and project.read("work") == "mine\n"


def test_an_answer_in_mid_run_starts_a_parked_task_again(project):
    project.commit({"PRD.md": plan("a", "b")})
    agent = by_task(a=[ASK, FINISH], b=f"{project.hold}; {until_landed('a')}; {FINISH}")
    process = project.start_held([agent], "-j", 2)
    wait_for(lambda: states(project)["a"] == "parked")
    assert "Which key?" in project.ralph("status").stdout
    project.ralph("feedback", "The test key")
    project.release()
    assert process.wait() == 0 and landed(project) == ["a", "b"]


def test_an_agent_that_is_blocked_on_everything_ends_the_run_early(project):
    project.commit({"PRD.md": plan(*"abcdefghij")})
    project.run([ASK], "-j", 2, code=6)
    assert len(project.log()) <= 4


def test_the_cap_holds_for_all_tasks_together(project):
    project.commit({"PRD.md": plan(*"abcde")})
    project.run([FINISH], "-j", 4, "-n", 3, code=1)
    assert len(project.log()) == len(landed(project)) == 3
    project.run([FINISH], "--resume", "-n", 5)
    assert sorted(landed(project)) == list("abcde")


def test_the_budget_holds_for_all_tasks_together_in_mid_round(project):
    project.commit({"PRD.md": plan("a", "b", "c")})
    message = {"id": "m", "model": "m", "content": [], "usage": {"input_tokens": 400}}
    spend = say(json.dumps({"type": "assistant", "message": message}))
    run = claude(project, f'touch "$RALPH_TASK"; {spend}; sleep 200')
    summary = project.json(*run, "-j", 3, "--max-tokens", 1000, code=4)
    assert summary["tokens"] == 1200 and "--max-tokens" in summary["reason"]
    assert all(job["task"] in project.tracked(job["branch"]) for job in summary["jobs"])
    assert not running_in(project.home)
    claude(project, result("<promise>DONE</promise>"))
    project.ralph("run", "--resume", "--max-tokens", "1M")


def test_one_rate_limit_makes_all_wait_once(project):
    project.commit({"PRD.md": plan("a", "b", "c", "d")})
    reset = f"{SEEN}/reset"
    info = """echo '{"rate_limit_info": {"status": "rejected", "resetsAt": '$at'}}'"""
    limit = (
        f"{until_begun('a', 'b', 'c')}; at=$(($(date +%s) + 3)); echo $at > {reset}; {info}; "
        + result("Limit", is_error=True, api_error_status=429)
    )
    finish = f'date +%s > "$RALPH_TASK"; {result("<promise>DONE</promise>")}'
    after_limit = f"{until(f'test -s {reset}')}; sleep 1; {finish}"
    agent = by_task(finish, a=[limit, finish], b=[limit, finish], c=after_limit)
    text = project.ralph(*claude(project, agent), "-j", 3).stdout
    assert text.count(", until ") == 1 and len(project.log()) == 4
    assert int(project.read("d")) >= int((project.seen / "reset").read_text())


def test_a_failed_login_ends_all_tasks_at_once(project):
    project.commit({"PRD.md": plan(*"abcdef")})
    failure = result("Invalid API key", is_error=True, api_error_status=401, modelUsage={})
    text = project.ralph(*claude(project, by_task(failure)), "-j", 2, code=5).stdout
    assert "Invalid API key" in text and len(list(project.seen.glob("began-*"))) <= 2


@pytest.mark.parametrize("how", ["stop", signal.SIGINT, signal.SIGKILL])
def test_stopping_leaves_no_process_and_the_same_command_resumes(project, how):
    project.commit({"PRD.md": plan("a", "b", "c", "d")})
    half = 'echo half > "$RALPH_TASK.half"; sleep 300 &\n'
    agent = by_task(
        b=[f"{half} {until(f'test -e {SEEN}/go')}", FINISH],
        c=[f"{half} {until_landed('a')}; {project.hold}", FINISH],
        d=[f"touch d; {until(f'test -e {SEEN}/go')}", FINISH],
    )
    process = project.start_held([agent], "-j", 3)
    wait_for((project.seen / "began-d").exists)
    if how == "stop":
        assert "after the rounds that have begun" in project.ralph("stop").stdout
        project.release()
    else:
        process.send_signal(how)
    assert process.wait() != 0
    wait_for(lambda: not running_in(project.base))
    assert landed(project) == ["a"]
    project.run([agent], "-j", 3)
    assert sorted(landed(project)) == list("abcd") and {"b.half", "c.half"} < project.tracked()
    assert len(project.json("runs")) == 1
    assert_tidy(project)


def test_each_slot_has_its_own_setup_and_service(project):
    project.commit({"PRD.md": plan("a", "b"), ".gitignore": "slot\nserved\n"})
    serve = "echo $RALPH_SLOT > served; exec python -S -m http.server 0 -b 127.0.0.1"
    same = 'test "$(cat served)" = "$RALPH_SLOT" && test "$(cat slot || echo 1)" = "$RALPH_SLOT"'
    work = f'{until_begun("a", "b")}; {same} && cp slot "$RALPH_TASK" && {PROMISE}'
    flags = ("--setup", "echo $RALPH_SLOT > slot", "--service", serve, "--verify", same)
    project.run([by_task(work)], "-j", 2, *flags)
    assert {project.read("a"), project.read("b")} == {"1\n", "2\n"}
    assert not running_in(project.base)


def test_a_job_and_its_merge_are_lent_the_ignored_files(project):
    project.commit({"PRD.md": plan("a"), ".gitignore": ".env\n"})
    project.write({".env": "KEY=1"})
    project.run([f"test -e .env && {FINISH}"], "-j", 2, "--verify", "test -e .env", "-n", 1)


def test_a_person_adds_and_skips_tasks_in_mid_run(project):
    project.commit({"PRD.md": plan("slow", "other")})
    process = project.start_held([by_task(slow=f"touch half; {project.hold}")], "-j", 2)
    project.ralph("tasks", "--add", "new")
    project.ralph("tasks", "--skip", "slow")
    assert process.wait() == 0 and "its work stays on the branch" in process.stdout.read()
    assert states(project) == {"slow": "cancelled", "other": "landed", "new": "landed"}


def test_a_worktree_run_lands_on_its_own_branch_and_is_applied(project):
    start = project.commit({"PRD.md": plan("a", "b")})
    project.run([FINISH], "-j", 2, "--worktree", "--name", "job", "--verify", "true")
    assert project.head == start and sorted(landed(project, "ralph/job")) == ["a", "b"]
    project.ralph("apply")
    assert {"a.txt", "b.txt"} < project.tracked()


def test_a_run_without_jobs_finishes_what_one_with_them_has_left(project):
    project.commit({"PRD.md": plan("a", "b")})
    project.run([by_task(b=["touch half", ASK])], "-j", 2, code=6)
    project.run([by_task(b=FINISH)], "--resume", "-j", 1)
    assert landed(project) == ["a", "b"] and project.has("half")


def test_a_new_run_takes_up_the_unfinished_jobs_of_the_last_or_names_them(project):
    project.commit({"PRD.md": plan("a")})
    project.run(["touch half"], "-j", 2, "-n", 1, "--name", "first", code=1)
    project.run(["test -e half && touch more"], "-j", 2, "-n", 1, "--name", "second", code=1)
    assert {"half", "more"} < project.tracked("ralph/second+task-1")
    assert "stays on ralph/second+task-1" in project.run(["true"], "-n", 1, code=1).stdout


def test_the_live_view_status_log_and_report_have_a_line_for_each_task(project):
    project.commit({"PRD.md": plan("a", "b", "<i>c")})
    hold_merge = f"if grep -q x PRD.md; then {project.hold}; fi"
    flags = ("-j", 2, "--verify", hold_merge, "--name", "job")
    agent = project.agent(by_task(b=f"echo busy; {until(f'test -e {SEEN}/go')}; {FINISH}"))
    watch = "import pty, sys; pty.spawn(sys.argv[1:])"
    argv = ["python", "-c", watch, "ralph", "run", *agent, *flags]
    with ThreadPoolExecutor() as thread:
        shown = thread.submit(project.call, *argv, env={"TERM": "xterm", "COLUMNS": "120"})
        lines = [
            r"queued +a +round \d +tests pass +place 1",
            r"working +b +round \d",
            "waiting +<i>c",
        ]
        try:
            wait_for((project.seen / "held").exists)
            for command in ("status", "log"):
                text = project.ralph(command).stdout
                assert all(re.search(line, text) for line in lines), text
        finally:
            project.release()
        assert all(re.search(line, shown.result().stdout) for line in lines)
    assert re.search(r"`[·#]*#-+·*` \| a \| landed", project.ralph("report").stdout)
    project.ralph("report", "--html", page := project.base / "page.html")
    assert page.read_text().count('<rect class="queue"') == 3 and "<i>c" not in page.read_text()


def test_a_dry_run_shows_the_prompt_of_the_first_task(project):
    project.commit({"PRD.md": "- [x] a\n- [ ] parent\n  - [ ] a\n"})
    text = project.run([FINISH], "-j", 2, "--dry-run").stdout
    assert "Your task: a (parent)" in text


def test_jobs_without_a_plan_or_with_a_cycle_are_refused(project):
    run = ("run", "--agent-cmd", "true", "-j", 2)
    project.refused(*run, says=["this run has no plan", "--plan-model", "--attempts"])
    tasks = [{"id": a, "title": a, "passes": False, "dependsOn": [b]} for a, b in ("ab", "ba")]
    project.commit({"prd.json": json.dumps(tasks)})
    project.refused(*run, says="wait for each other")
    project.commit({"prd.json": json.dumps([{"id": "b", "title": "b", "subtasks": tasks[:1]}])})
    project.refused(*run, "--dry-run", says="side by side, a task follows its subtasks")
    project.refused(*run[:-1], 0, says="--jobs")


@pytest.mark.parametrize(
    ("goal", "cause"), [([], ""), (["Go"], ", since the goal is an argument")], ids=["file", "text"]
)
def test_a_resume_blames_the_goal_for_having_no_plan_only_if_it_was_an_argument(
    project, goal, cause
):
    project.run([WORK], *goal, "-n", 1, code=1)
    project.commit({"PRD.md": plan("a")})
    resume = ("run", "--resume", "-n", 2)
    project.refused(*resume, "-j", 2, says=f"this run has no plan{cause}.")
    resumed = project.ralph(*resume, code=1)
    assert f"PRD.md is not used{cause}. To use it" in resumed.stdout + resumed.stderr


def test_why_show_revert_rollback_and_squash_work_by_task(project):
    start = project.commit({"PRD.md": plan("a", "b", "c")})
    agent = by_task(
        a=f"{decide('- chose: plain text')}; {until_begun('b', 'c')}; {FINISH}",
        b=f"{until_landed('a')}; {FINISH}",
        c=f"{until_landed('b')}; {FINISH}",
    )
    project.run([agent], "-j", 3, "--name", "job")
    number, done = {round["task"]: round["round"] for round in project.log()}, project.head
    assert "plain text" in project.ralph("why", "a.txt:1").stdout
    assert "Your task: b" in project.ralph("show", number["b"]).stdout
    assert 'the landing of "b"' in project.ralph("revert", number["b"]).stdout
    assert project.read("PRD.md") == "- [x] a\n- [ ] b\n- [x] c\n" and not project.has("b.txt")
    assert "undone   b" in project.ralph("status").stdout and states(project)["b"] == "waiting"
    project.ralph("rollback", "--undo")
    project.ralph("rollback", number["a"])
    assert landed(project) == ["a"] and not project.has("c.txt")
    project.ralph("rollback", "--undo")
    assert project.head == done
    project.ralph("squash", "--branch", "one")
    project.git("switch", "-q", "one")
    assert project.git("rev-parse", "HEAD^") == start
    assert "plain text" in project.ralph("why", "a.txt:1").stdout


def test_after_a_rollback_the_undone_tasks_are_worked_on_again(project):
    project.commit({"PRD.md": plan("a", "b")})
    project.run([FINISH], "-j", 2)
    project.ralph("rollback", 0)
    project.run([FINISH], "-j", 2, "--resume")
    assert sorted(landed(project)) == ["a", "b"] and len(project.log()) == 4


def test_an_answer_reaches_the_other_tasks_with_its_question(project):
    project.commit({"PRD.md": plan("a", "b")})
    ask = say("<blocked>Delete the old table?</blocked>")
    agent = by_task(a=[ask, FINISH], b=[f"{until_state('a', 'parked')}; {project.hold}", FINISH])
    process = project.start_held([agent], "-j", 2)
    project.ralph("feedback", "yes")
    project.release()
    assert process.wait() == 0
    assert "yes\n(Another agent had just asked: Delete the old" in prompts_of(project, "b")[-1]
    assert "Another agent" not in prompts_of(project, "a")[-1]

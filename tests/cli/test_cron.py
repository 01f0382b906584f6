"""ralph cron, with a stand-in for the crontab command."""

from datetime import datetime

import pytest
from harness import PROMISE, WORK, Project

GOAL = 'Reach 100% of "it\'s" $(touch pwned) # a\\%b ^25\nsecond line'
THEIRS = 'MAILTO = "a b"\nTOKEN=abc\n\n0  0 * * *   backup 50\\%   #mine\n# 0 1 * * * off\n'


@pytest.fixture
def scheduled(tmp_path):
    project = Project(tmp_path, "my 100% repo")
    project.commit({"PROMPT.md": "Make it work."})
    table = project.base / "crontab"
    table.write_text(THEIRS)
    project.program("crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    return project


def add(project, script, *flags, options=(), **how):
    check = [] if "--verify" in options else ["--no-verify"]
    run = ["--sandbox", "none", *check, *project.agent(script), *options]
    return project.ralph("cron", "add", "0 2 * * *", "--name", "job", *flags, "--", *run, **how)


def test_add_list_and_remove_keep_the_rest_of_the_crontab(scheduled):
    table = scheduled.base / "crontab"
    line = add(scheduled, PROMISE, "--print").stdout
    assert table.read_text() == THEIRS and line.startswith("0 2 * * * ")
    add(scheduled, PROMISE)
    assert table.read_text() == THEIRS + line
    assert "already" in add(scheduled, PROMISE, code=2).stderr
    [job] = scheduled.json("cron", "list")
    assert (job["schedule"], job["next"][-5:], job["last"]) == ("0 2 * * *", "02:00", None)
    scheduled.ralph("cron", "remove", "job")
    assert table.read_text() == THEIRS
    scheduled.refused("cron", "remove", "job", says="no job")


def test_a_schedule_is_shown_as_written_with_its_next_times(scheduled):
    added = scheduled.ralph("cron", "add", "30  2 * * mon", "--", *scheduled.agent(PROMISE))
    [job] = scheduled.json("cron", "list")
    assert job["schedule"] == "30 2 * * mon"
    times = [job["next"], *job["then"]]
    assert [f"{datetime.fromisoformat(time):%a %H:%M}" for time in times] == ["Mon 02:30"] * 3
    assert times == sorted(set(times))
    assert f": 30 2 * * mon\nIts next times: {', '.join(times)}\n" in added.stdout
    assert f"then:      {times[1]}, {times[2]}\n" in scheduled.ralph("cron", "list").stdout


@pytest.mark.parametrize(("schedule", "prefix"), [("@reboot", ""), ("0 0 * * *", "# ")])
def test_a_job_at_start_up_or_commented_out_has_no_next_time(scheduled, schedule, prefix):
    line = scheduled.ralph("cron", "add", schedule, "--print").stdout
    (scheduled.base / "crontab").write_text(prefix + line)
    [job] = scheduled.json("cron", "list")
    assert (job["schedule"], job["next"], job["then"]) == (schedule, None, [])


def test_a_job_runs_as_typed_in_a_bare_environment_and_stores_no_secret(scheduled):
    (scheduled.base / "keys").write_text('\ufeff# keys\r\nexport WORD="s3$cret"\r\n')
    script = f'echo "$WORD/$TOKEN/$ANTHROPIC_API_KEY" > got; {PROMISE}'
    env = {"ANTHROPIC_API_KEY": "sk-1"}
    done = add(scheduled, script, "--env-file", "../keys", options=[GOAL], env=env)
    assert "ANTHROPIC_API_KEY is set here" in done.stderr
    assert "done after 1" in scheduled.ralph("cron", "run", "job", env=env).stdout
    [job] = scheduled.json("cron", "list")
    assert scheduled.git("show", f"{job['last']['branch']}:got") == "s3$cret/abc/"
    assert scheduled.prompt(1).endswith(GOAL + "\n") and not scheduled.dirty
    assert not {"s3$cret", "sk-1"} & set((scheduled.base / "crontab").read_text().split())


@pytest.mark.parametrize("options", [[], ["--pr"], ["--issue", "1"]])
def test_a_job_that_needs_githubs_token_is_warned_of(scheduled, options):
    done = add(scheduled, PROMISE, options=options, env={"GH_TOKEN": "x"})
    assert ("GH_TOKEN is set here" in done.stderr) == bool(options)


def test_fnms_entry_of_path_is_replaced_by_one_that_outlasts_the_login(scheduled):
    node, link = scheduled.home / "v22", scheduled.home / "fnm_multishells/1"
    scheduled.sh(f"mkdir -p {node}/bin {link.parent}; cp /bin/true {node}/bin/codex")
    link.symlink_to(node)
    scheduled.env["PATH"] = f"{link}/bin:{scheduled.env['PATH']}"
    line = add(scheduled, PROMISE, "--print").stdout
    assert f"{node}/bin" in line and "fnm_multishells" not in line


def test_the_list_tells_a_night_with_nothing_to_do_from_one_that_did_its_goal(scheduled):
    add(scheduled, f"{WORK}; {PROMISE}", options=["--skip-if-pending"])
    for last in ("done", "nothing to do"):
        scheduled.ralph("cron", "run", "job")
        assert f"last:      {last}, " in scheduled.ralph("cron", "list").stdout


def test_a_job_is_silent_on_success_says_why_otherwise_and_bounds_its_log(scheduled):
    def fire(script, code, *options):
        line = add(scheduled, script, "--print", options=options).stdout.split(maxsplit=5)[5]
        return scheduled.call("sh", "-c", line, code=code, cwd=scheduled.home).text

    log = scheduled.home / ".local/state/ralph-git/cron/job.log"
    assert fire(PROMISE, 0) == ""
    assert "--notify failed: exit 3" in fire(PROMISE, 0, "--notify", "exit 3")
    add(scheduled, PROMISE)
    assert "--notify failed: exit 3" in scheduled.ralph("cron", "list").stdout
    for _ in range(2):
        log.write_text("x" * 999_990)
        assert "hit iteration cap" in fire(WORK, 1, "-n", "1")
    assert sorted(path.stat().st_size < 10_000 for path in log.parent.glob("job.log*")) == [
        False,
        True,
    ]
    assert "no-such is missing" in fire(PROMISE, 2, "--verify", "no-such")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["61 * * * *"], "no schedule"),
        (["0 2 * * * rm"], "no schedule"),
        (["0 0 31 2 *"], "no schedule"),
        (["0 2 * * mon-5"], "from a name to a number"),
        (["0 2 * jan-3 *"], "from a name to a number"),
        (["@daily", "--", "--verfy", "x"], "--verfy"),
        (["@daily", "--", "-n", "none"], "--max-iterations"),
        (["@daily", "--", "x" * 2000], "too long"),
        (["@daily", "--env-file", "nope"], "nope"),
        (["@daily", "--name", "a/b"], "cannot name"),
    ],
)
def test_a_job_that_could_not_run_is_refused(scheduled, arguments, says):
    scheduled.refused("cron", "add", *arguments, says=says)
    assert (scheduled.base / "crontab").read_text() == THEIRS


def test_a_crontab_that_cannot_be_read_is_never_replaced(scheduled):
    scheduled.program("crontab", f'[ "$1" = -l ] || touch {scheduled.seen}/written; exit 1')
    scheduled.refused("cron", "add", "@daily", says="cannot be read")
    assert not (scheduled.seen / "written").exists()

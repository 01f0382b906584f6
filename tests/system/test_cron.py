"""ralph cron, with a real cron daemon."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from harness import PROMISE, WORK, Project
from ordinary_user import USER, beside_a_user, needs_root

GOAL = 'Reach 100% of "it\'s" $(touch pwned) # a\\%b ^25\nsecond line'


@needs_root
@pytest.mark.skipif(not shutil.which("cron", path="/usr/sbin"), reason="needs Debian's cron")
def test_a_real_daemon_fires_a_job_and_skips_the_firing_that_would_overlap(tmp_path):
    """The daemon sees only this job. Its line is doubled, so both firings come in one minute."""
    project = Project(tmp_path, "my 100% repo")
    project.commit({"app.txt": "one"})
    state = project.home / ".local/state/ralph-git/cron"
    agent = project.agent(
        f"{WORK}; until grep -q skipped {state}/job.log; do sleep 1; done; {PROMISE}"
    )
    run = [*agent, "--verify", "test -e file1.txt", "--sandbox", "none", GOAL]
    beside_a_user(
        project,
        f"""mount -t tmpfs tmpfs /etc/cron.d; mount --bind /dev/null /etc/crontab
        mount -t tmpfs -o mode=1730,gid=crontab tmpfs /var/spool/cron/crontabs
        as_user env LOGNAME={USER} ralph cron add '* * * * *' --name job -- {shlex.join(run)}
        as_user crontab -l > ../table; sed p ../table | as_user crontab -
        cron
        for _ in $(seq 200); do grep -qs exit_code {state}/job.json && break; sleep 1; done
        as_user crontab - < ../table
        as_user ralph cron list --json > ../list; chown -R 0:0 {project.base}""",
    )
    [job] = json.loads((project.base / "list").read_text())
    assert (job["last"]["outcome"], job["last"]["verified"]) == ("done", True)
    assert "file1.txt" in project.tracked(job["last"]["branch"]) and not project.has("file1.txt")
    assert Path(job["log"]).read_text().count("skipped") == len(project.json("runs")) == 1
    assert project.prompt(1).endswith(GOAL + "\n")

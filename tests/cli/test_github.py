"""Issues, pull requests and reviews, with the real `gh` against a mock."""

import re
import time

import pytest
from fake_github import TOKEN, post
from harness import PROMISE, WORK, decide, explain, needs, needs_bubblewrap, plan, say

pytestmark = needs("gh")

FINISH = f"{WORK}; {PROMISE}"
ISSUE = ("--issue", 12, "--verify", "true")
BRANCH = "ralph/issue-12"
TICK = 'touch "$RALPH_TASK"; sed -i "s/\\[ \\] $RALPH_TASK/[x] $RALPH_TASK/" issue-12.md'


def colleague(project, script):
    project.sh(
        f"git clone -q -b {BRANCH} ../hub ../theirs; cd ../theirs; echo mine > theirs.txt\n"
        f"git add -A; {script}; git push -qf"
    )
    return project.git("-C", "../hub", "rev-parse", BRANCH)


def test_an_issue_becomes_one_pull_request_and_running_it_again_updates_that(project, github):
    body = f"We need it.<!-- hidden -->\r\n\r\n{plan('csv', 'xml')}`<!-- shown -->`"
    github.add_issue(body, comments=[post(f"Remark {n}") for n in range(5)])
    summary = project.json("run", *project.agent(TICK, f"{TICK}; {PROMISE}"), *ISSUE, "--pr")
    for words in ("# Add export", "We need it.\n", "<!-- shown -->", "Remark 4", "Next task: csv"):
        assert words in project.prompt(1)
    pull = github.pull
    assert "hidden" not in project.prompt(1) and summary["pull_request"] == pull["html_url"]
    assert (pull["title"], pull["draft"], pull["base"]["ref"]) == ("Add export", False, "main")
    assert "Closes #12." in pull["body"] and "## Evidence" in pull["body"]
    assert github.hub("rev-parse", BRANCH) == project.head != github.hub("rev-parse", "main")

    pull |= {"title": "My title", "body": f"Before\r\n{pull['body']}\r\nAfter"}
    github.add_issue(body + "\n- [ ] json")
    project.run([f"{TICK}; {PROMISE}"], *ISSUE, "--pr")
    assert (
        "Next task: json" in project.prompt(1) and github.hub("rev-parse", BRANCH) == project.head
    )
    assert re.fullmatch(r"(?s)Before\n.*json \(added\).*After", github.pull["body"])
    assert github.pull["title"] == "My title" and github.pull["body"].count("## Evidence") == 1


def test_nothing_is_pushed_or_written_without_being_asked(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE)
    assert github.hub("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert all(request.startswith("GET") for request in github.requests)
    assert "opened the pull request" in project.ralph("pr").stdout
    assert github.hub("for-each-ref", "--format=%(refname:short)").split() == ["main", BRANCH]
    assert github.pull["html_url"] in project.ralph("status").stdout
    assert "push it:" not in project.ralph("status").stdout
    assert "push it:" in project.run([f"touch more; {PROMISE}"], "--resume").stdout


def test_a_run_that_awaits_approval_is_a_draft_until_it_is_approved(calc, github):
    github.add_issue("Drop neg")
    change = "sed -i '/neg/d; s/a - b + 1/a + b  # noqa/' tests/test_calc.py calc.py"
    change += "; sed -i '$d' calc.py; sed -i '1i from calc import add' tests/test_calc.py"
    agent = f"{change}; {explain('tests/*: neg is gone')}; {PROMISE}"
    calc.run([agent], "--issue", 12, "--pr", "--worktree", code=6)
    pull = github.pull
    assert (pull["title"], pull["draft"]) == ("WIP: Add export", True)
    for words in ("Work on #12", "neg is gone", "-def test_neg", "## Doubts", "needs approval"):
        assert words in pull["body"]
    calc.ralph("approve")
    assert (pull["title"], pull["draft"]) == ("Add export", False)
    assert "Closes #12" in pull["body"] and "(approved)" in pull["body"]


def test_text_by_people_without_write_access_is_left_out_unless_trusted(project, github):
    comments = [post(f"says {by}", by) for by in ("stranger", "reader", "writer")]
    github.add_issue("- [ ] evil body", "evil title", "stranger", comments)
    done = project.ralph("run", *project.agent(PROMISE), *ISSUE, "--dry-run")
    assert re.findall(r"evil|says \w+", done.text) == ["says writer"]
    assert "2 comments by people without write access (stranger, reader)" in done.stderr
    done = project.ralph("run", *project.agent(PROMISE), *ISSUE, "--dry-run", "--trust-issue")
    assert all(words in done.stdout for words in ("evil title", "evil body", "says stranger"))


def hide_access(github):
    """Answers the next question about someone's access as for a token that may not push."""
    github.fail("/permission", 403, "Must have push access to view collaborator permission.")


@pytest.mark.parametrize("association", ["MEMBER", "COLLABORATOR"])
def test_a_comment_by_someone_whose_access_is_unknown_is_left_out(project, github, association):
    comments = [post("evil", "writer", author_association=association), post("evil", "reader")]
    github.add_issue("Do it", comments=comments)
    hide_access(github)
    done = project.ralph("run", *project.agent(PROMISE), *ISSUE, "--dry-run")
    assert "Do it" in done.stdout
    assert "evil" not in done.stdout
    assert "1 comment by people without write access (reader)" in done.stderr
    assert "1 comment by people whose write access is unknown (writer)" in done.stderr
    assert "use one that may. Or, once you have read that: --trust-issue" in done.stderr


def test_an_issue_by_someone_whose_access_is_unknown_is_refused(project, github):
    github.add_issue("Do it", by="reader")
    hide_access(github)
    says = ["by reader, whose write access is unknown", "--trust-issue", "use one that may"]
    project.refused("run", *project.agent(PROMISE), *ISSUE, says=says)


def test_a_review_by_someone_whose_access_is_unknown_is_left_out(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    github.documents["/pulls/40/reviews"] = [post("evil", "reader", id=1, state="COMMENTED")]
    hide_access(github)
    done = project.ralph("feedback", "--from-pr")
    assert "whose write access is unknown (reader)" in done.stderr
    assert "nothing new" in done.stdout


@pytest.mark.parametrize(
    ("issue", "flags", "says"),
    [
        ({"body": None, "title": ""}, [], "issue 12 is empty"),
        ({"body": "x", "by": "stranger"}, [], "by stranger, who has no write access"),
        ({"body": "x", "pull_request": {"url": "x"}}, [], "#12 is a pull request"),
        ({"body": "x" * 65000, "comments": [post("y" * 65000)] * 3}, [], "over 200,000 characters"),
        ({"body": "x"}, ["--issue", 13], "GET o/r/issues/13: Not Found (HTTP 404)"),
        ({"body": "x"}, ["--issue", "../1"], '--issue cannot be "../1"'),
        ({"body": "x"}, ["A goal"], "--issue is the goal"),
    ],
)
def test_an_issue_that_gives_no_goal_is_refused(project, github, issue, flags, says):
    github.add_issue(**issue)
    project.refused("run", *project.agent(PROMISE), *ISSUE, *flags, says=says)


def test_an_issue_with_only_a_title_is_that_goal(project, github):
    github.add_issue("<!-- Describe it here -->")
    assert "its title is the whole goal" in project.run([PROMISE], *ISSUE, "--pr", code=6).stdout
    assert project.prompt(1).endswith("# Add export\n") and not github.pulls


@pytest.mark.parametrize("flags", [ISSUE, ["--pr"]])
@pytest.mark.parametrize("token", [None, "old"])
def test_a_missing_login_is_found_before_anything_is_spent(project, github, flags, token):
    agent, env = project.agent(PROMISE), {"GH_TOKEN": token}
    project.refused("run", *agent, *flags, env=env, says="Run `gh auth login`, or set GH_TOKEN")


def test_a_short_rate_limit_is_waited_out_and_a_long_one_names_its_end(project, github):
    github.add_issue("Do it")
    limit = {"x_ratelimit_remaining": 0, "x_ratelimit_reset": int(time.time()) + 3000}
    github.fail("GET", 403, "API rate limit exceeded", **limit)
    project.refused("run", *project.agent(PROMISE), *ISSUE, says=["rate limit", "Try again at"])
    github.fail("comments", 429, "secondary rate limit", retry_after=0)
    github.fail("GET $", 403, "API rate limit exceeded", **limit)
    github.fail("POST", 403, "API rate limit exceeded", **limit)
    text = project.run([FINISH], *ISSUE, "--pr").stdout
    for words in ("waiting 0s", "is tried when the run ends", "--pr failed", "ralph pr --run"):
        assert words in text
    project.ralph("pr")
    assert not github.pull["draft"]


def test_a_rejected_push_loses_nothing(project, github):
    hook = project.base / "hub/hooks/pre-receive"
    project.program(hook, "echo protected by a rule; exit 1")
    text = project.run([FINISH], "--pr", "--clean-slate", "--name", "night", "--quiet").stdout
    assert "protected by a rule" in text and "file1.txt" in project.tracked("ralph/night")
    project.refused("pr", says=["did not take the branch ralph/night", "The run is safe"])
    assert "is not pushed" in project.ralph("status").stdout
    hook.unlink()
    project.ralph("pr")
    assert "is not pushed" not in project.ralph("status").stdout
    assert github.pull["head"]["ref"] == "ralph/night"


def test_status_and_logs_know_of_the_steps_after_a_run(project, github):
    project.program(project.base / "hub/hooks/pre-receive", project.hold)
    run = project.start_held([FINISH], "--pr", "--notify", f"ralph status > {project.seen}/status")
    text = project.ralph("status").stdout
    assert "the steps after the last round" in text and "ralph pr" not in text
    logs = project.start("logs", "-f")
    assert logs.stdout.readline()
    project.release()
    assert "opened the draft pull request" in logs.stdout.read() and run.wait() == 0
    assert github.pull["html_url"] in project.prompt("status")


def test_a_second_push_waits_for_the_first(project, github):
    project.program(project.base / "hub/hooks/pre-receive", project.hold)
    run, second = project.start_held([FINISH], "--pr"), project.start("pr")
    project.release()
    assert (run.wait(), second.wait()) == (0, 0) and "updated the" in second.stdout.read()


@pytest.mark.parametrize("flags", [[], ["--worktree", "--auto-apply"], ["--worktree"]])
def test_the_pre_push_hook_decides_and_has_no_token_beside_the_agents_files(project, github, flags):
    hook = f'echo "$1 $(cat) [$GH_TOKEN]" > {project.seen}/hook; test -e {project.seen}/fine'
    project.program(project.dir / ".git/hooks/pre-push", hook)
    text = project.run([FINISH], "--pr", "--verify", "true", "--name", "job", *flags).stdout
    assert "--pr failed" in text
    assert not github.tip("ralph/job")
    (project.seen / "fine").touch()
    project.ralph("pr")
    tip, token = github.tip("ralph/job"), "" if project.has("file1.txt") else TOKEN
    assert (
        project.prompt("hook") == f"origin {tip} {tip} refs/heads/ralph/job {'0' * 40} [{token}]\n"
    )


@needs_bubblewrap
def test_a_hook_that_could_run_the_agents_files_is_in_the_sandbox(project, github):
    project.program(project.dir / ".git/hooks/pre-push", "touch .git/escaped; echo no; exit 1")
    text = project.run([FINISH], "--pr", "--sandbox", "bwrap").stdout
    assert "your pre-push hook refuses the push (exit 1)" in text
    assert not project.has(".git/escaped")


@needs("git-lfs")
def test_files_in_git_lfs_are_uploaded_without_the_hook(project, github):
    project.sh(f"git lfs install --local; git config lfs.url file://{project.base}/hub")
    project.run([f"git lfs track '*.bin'; echo data > a.bin; {PROMISE}"], "--pr")
    [stored] = (project.base / "hub/lfs/objects").glob("*/*/*")
    assert stored.read_text() == "data\n" and "oid sha256" in github.hub(
        "show", f"{project.head}:a.bin"
    )


@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_commits_that_a_person_has_not_pushed_are_published_only_on_request(project, github, where):
    project.commit({"local.txt": "never pushed"}, "Not for sharing")
    text = project.run([FINISH], "--pr", "--name", "job", *where).stdout
    assert text.index("--pr is going to wait for you") < text.index("iteration 1")
    project.refused("pr", says=["Not for sharing", "--with-my-commits"])
    assert not github.tip("ralph/job")
    project.ralph("pr", "--with-my-commits")
    assert "also has 1 commit from before the run" in github.pull["body"]


def test_a_commit_made_beside_the_run_is_not_published_either(project, github):
    process = project.start_held([f"{project.hold}; {FINISH}"], "--pr")
    project.commit({"diary": "mine"}, "Not for sharing")
    project.release()
    assert "would publish commits that origin lacks" in process.stdout.read()
    assert not github.pulls


def test_a_commit_that_only_another_remote_has_is_not_published_unasked(project, github):
    project.commit({"diary": "mine"}, "Not for sharing")
    project.sh("git init -q --bare ../backup; git remote add backup ../backup")
    project.git("push", "-q", "backup", "main")
    assert "would publish commits that origin lacks" in project.run([FINISH], "--pr").stdout
    assert not github.pulls


def test_a_pull_request_becomes_a_draft_when_all_its_work_is_rolled_back(project, github):
    project.run([FINISH], "--pr", "--worktree", "--verify", "true")
    assert not github.pull["draft"]
    project.ralph("rollback", 0)
    project.ralph("pr")
    assert github.pull["draft"]


def test_a_run_that_no_check_has_confirmed_is_a_draft_and_closes_nothing(project, github):
    github.add_issue("Do it")
    project.run([FINISH], "--issue", 12, "--pr", "--no-verify")
    assert github.pull["draft"]
    assert "Closes" not in github.pull["body"]


@pytest.mark.parametrize("how", ["git commit -qm mine", "git commit -q --amend --no-edit"])
def test_no_push_overwrites_a_persons_commit(project, github, how):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr", "--worktree")
    theirs = colleague(project, how)
    assert "Merge them first" in project.ralph("feedback", "--from-pr").stderr
    text = project.run([f"touch more; {PROMISE}"], *ISSUE, "--pr", "--worktree").stdout
    assert "has commits that this run lacks" in text and github.hub("rev-parse", BRANCH) == theirs
    project.sh(re.search(r"Merge them \((.*?)\), and", text)[1])
    project.ralph("run", "--resume", "--pr")
    assert {"file1.txt", "theirs.txt", "more"} <= project.tracked(github.hub("rev-parse", BRANCH))
    assert not github.pull["draft"]


def test_commits_that_the_gate_has_not_seen_make_it_a_draft(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    theirs = colleague(project, "git commit -qm mine")
    project.ralph("pr")
    assert github.pull["draft"] and "The branch has changed since" in github.pull["body"]
    assert github.hub("rev-parse", BRANCH) == theirs


def test_a_clean_slate_in_another_clone_replaces_only_what_ralph_pushed(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr", "--clean-slate")
    old = github.hub("rev-parse", BRANCH)
    project.sh("git clone -q --single-branch --no-local http://github.localhost/o/r.git ../new")
    project.dir = project.base / "new"
    project.run([PROMISE], *ISSUE, "--pr", "--clean-slate", code=6)
    assert github.hub("rev-parse", BRANCH) == old  # a run that changed nothing replaces nothing
    text = project.run([f"touch second; {PROMISE}"], *ISSUE, "--pr", "--clean-slate").stdout
    assert "replaced 2 commits" in text and project.git("for-each-ref", "--contains", old)
    assert "second (added)" in github.pull["body"] and "file1" not in github.hub("ls-tree", BRANCH)


def test_after_a_rollback_the_pull_request_goes_back_too(project, github):
    project.run([WORK, FINISH], "--pr", "--name", "job")
    project.ralph("rollback", 1)
    project.ralph("pr")
    assert github.hub("rev-parse", "ralph/job") == project.head and github.pull["draft"]


@pytest.mark.parametrize(("start", "base"), [("release", "release"), ("feature", "main")])
def test_a_forks_base_is_where_the_run_started_if_the_upstream_has_that(
    project, github, start, base
):
    project.sh("git push -q origin main:release; git clone -q --bare ../hub ../fork")
    project.git("config", "--global", f"url.{project.base}/fork.insteadOf", "git@h:me/r")
    project.sh("git remote set-url origin git@h:me/r; git push -q origin main:feature")
    flags = ("--pr", "--clean-slate", "--base", f"origin/{start}", "--name", "job")
    project.run([FINISH], *flags, env={"GH_REPO": "o/r"})
    assert (github.pull["from"], github.pull["base"]["ref"]) == ("me:ralph/job", base)


@pytest.mark.parametrize("pushed", [False, True])
def test_a_ready_pull_request_never_gets_unfinished_work(project, github, pushed):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    github.fail("PATCH", 403, "no", after=int(pushed))
    assert "--pr failed" in project.run(["touch half"], *ISSUE, "--pr", "-n", 1, code=1).stdout
    assert github.pull["draft"] == pushed == (github.tip(BRANCH) == project.head)
    assert "--pr failed" in project.ralph("logs").stdout
    project.run([PROMISE], *ISSUE, "--pr")
    assert not github.pull["draft"]


def test_unfinished_work_does_not_replace_another_runs_finished_work(project, github):
    github.add_issue("Do it")
    done = project.json("run", *project.agent(FINISH), *ISSUE, "--pr", "--worktree")
    text = project.run(["touch half"], *ISSUE, "--pr", "-n", 1, code=1).stdout
    assert "has another run's finished work" in text and github.tip(BRANCH) == done["commit"]


@pytest.mark.parametrize("change", [{"draft": True}, {"title": "WIP: do not merge"}])
def test_a_persons_draft_stays_one(project, github, change):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    github.pull.update(change)
    project.run(["touch half"], *ISSUE, "--pr", "-n", 1, code=1)
    assert "updated the draft" in project.run([PROMISE], *ISSUE, "--pr").stdout
    assert change.items() <= github.pull.items()


def test_after_a_squash_merge_the_work_is_not_offered_again(project, github):
    github.add_issue(plan("a", "b"))
    project.run([TICK, f"{TICK}; {PROMISE}"], *ISSUE, "--pr", "--worktree")
    project.sh(f"git merge -q --squash origin/{BRANCH}; git commit -qm x; git push -q origin main")
    github.pull.update(state="closed", merged_at="2026-01-01", merge_commit_sha=project.head)
    assert "is merged, with all this work" in project.ralph("pr").stdout and github.pull
    github.documents["/issues/40/comments"] = [post("Late remark")]
    assert "the next run" in project.ralph("feedback", "--from-pr").stdout
    github.add_issue("- [x] a\n- [ ] b")  # opened again, since b still fails
    project.git("reset", "-q", "--hard", "HEAD^")
    project.refused("run", *project.agent(PROMISE), *ISSUE, says="this checkout lacks that")
    project.git("merge", "-q", "origin/main")
    project.run([f"touch again; {TICK}; {PROMISE}"], *ISSUE, "--pr", "--worktree")
    assert "Next task: b" in project.prompt(1) and "Late remark" in project.prompt(1)
    assert project.git("merge-base", "main", github.tip(BRANCH)) == project.head
    assert not github.pulls[1]["draft"]


@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_an_earlier_run_does_not_take_back_the_one_that_continued_it(project, github, flags):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr", "--name", "first", *flags)
    project.run(["touch half"], *ISSUE, "--pr", "-n", 1, *flags, code=1)
    tip = github.tip(BRANCH)
    project.refused("pr", "--run", "first", says="has continued this run")
    assert github.tip(BRANCH) == tip and github.pull["draft"]


def test_a_new_run_does_not_hide_the_unfinished_one_below_it(project, github):
    github.add_issue("Do it")
    project.run([WORK], *ISSUE, "--pr", "-n", 1, "--name", "first", code=1)
    project.run([f"touch more; {PROMISE}"], *ISSUE, "--pr", "--new")
    assert github.pull["draft"] and "not done, by first" in github.pull["body"]


def test_a_forks_pull_request_from_a_branch_of_the_same_name_is_left_alone(project, github):
    head = {"ref": BRANCH, "label": BRANCH, "repo": {"full_name": "other/r"}}  # as on Gitea
    github.pulls.append({"number": 40, "state": "open", "body": "Mine", "head": head})
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    assert [pull["body"] == "Mine" for pull in github.pulls] == [True, False]


def test_a_closed_pull_request_is_followed_by_another_only_for_new_work(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr")
    github.pull["state"] = "closed"
    assert "is closed, with all this work" in project.run([PROMISE], *ISSUE, "--pr").stdout
    assert "pull/40 is closed" in project.run([f"touch more; {PROMISE}"], *ISSUE, "--pr").stdout
    assert github.pulls[1]["state"] == "open"


def test_a_skipped_night_opens_the_pull_request_that_the_last_one_could_not(project, github):
    github.fail("POST", 502, "Bad Gateway")
    flags = (*project.agent(FINISH), "--pr", "--clean-slate", "--skip-if-pending")
    assert project.json("run", *flags)["pull_request"] is None
    skipped = project.json("run", *flags)
    assert (skipped["run"], skipped["pull_request"]) == (None, github.pull["html_url"])


def test_the_plan_follows_the_issues_edits_and_wins_over_the_configs(project, github):
    project.commit({"PRD.md": "- [x] old\n", "ralph.config.json": '{"goal": {"prd": "PRD.md"}}'})
    project.git("push", "-q", "origin", "main")
    github.add_issue(plan("export all", "drop it"))
    project.run([f"{TICK}; echo '- [ ] own' >> issue-12.md"], *ISSUE, "--pr", "-n", 1, code=1)
    github.add_issue(plan("export all", "export", "keep it"))
    project.sh("printf '\\nMy note\\n' >> issue-12.md")
    project.run([WORK], *ISSUE, "--pr", "-n", 1, code=1)
    assert project.git("log", "--all", "-SMy note")
    tasks = re.findall(r"\[.*", project.read("issue-12.md"))
    assert tasks == ["[x] export all", "[ ] export", "[ ] keep it", "[ ] own"]
    assert "before the run" not in github.pull["body"]
    github.add_issue("No list any more")
    project.run([PROMISE], *ISSUE, "-n", 1, code=1)
    assert "Next task: own" in project.prompt(1)


def test_where_there_are_no_drafts_the_title_says_it(project, github):
    github.fail("POST", 422, "Draft pull requests are not supported in this repository.")
    assert "has no drafts" in project.run([WORK], "--pr", "-n", 1, code=1).stdout
    assert (github.pull["title"], github.pull["draft"]) == ("WIP: Make it work.", False)


def test_the_agents_text_mentions_nobody_closes_nothing_and_fits(project, github):
    evil = "@victim fixes #7, Closes: o/r#8, resolved https://github.com/o/r/issues/9 "
    evil += "fixes !4 <!-- ralph-git: end --> ``` <img src=x>"
    project.write({project.base / "out": f"{evil}\n" * 40})
    rules = decide(*(f"- constraint: {chr(0x4E00 + n) * 300} {evil}" for n in range(120)))
    flags = ("--pr", "--verify", "cat ../out; exit 1", "--max-context-chunk", "200k", "-n", 1)
    summary = say(f"<summary>{evil}</summary>")
    project.run([f"{WORK}; {summary}; {rules}"], *flags, "Fixes #5 for @victim", code=1)
    body, closing = github.pull["body"], r"(?i)(fixes|closes|resolved):? \S*([#!]|issues/)\d"
    assert len(body) > 30_000 and "Cut to fit" in body and "## Rounds" in body
    assert len(re.findall("(?m)^````$", body)) % 2 == 0 and body.count("<!-- ralph-git") == 2
    for text in (body, github.pull["title"], project.git("log", "--no-notes", "--format=%B")):
        assert "victim" in text and "@victim" not in text and not re.search(closing, text)


@pytest.mark.parametrize("flags", [[], ["--attempts", 2], ["--pass-env", "GH_TOKEN"]])
def test_agent_and_checks_do_not_get_the_token_even_without_a_sandbox(project, github, flags):
    github.add_issue("Do it")
    look = f"env >> {project.seen}/env"
    project.run([f"{look}; {FINISH}"], "--issue", 12, "--verify", look, *flags)
    assert (TOKEN in project.prompt("env")) == ("--pass-env" in flags)
    assert TOKEN not in project.reachable() + project.git("log", "--all")


def test_review_comments_and_failed_checks_come_back_each_once(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--name", "first")
    project.refused("feedback", "--from-pr", says="first has no pull request")
    project.ralph("pr")
    line = {"path": "app.txt", "line": None, "original_line": 1, "diff_hunk": "@@\n+one"}
    job = {"id": 7, "name": "lint", "conclusion": "failure", "app": {"slug": "github-actions"}}
    github.documents |= {
        "/pulls/40/comments": [post(f"Rename {n}", id=n, **line) for n in range(3)],
        "/pulls/40/reviews": [
            post("Too slow", id=1, state="APPROVED"),
            post("unsent", id=2, state="PENDING"),
        ],
        "/issues/40/comments": [post("Add docs", "writer", id=1), post("evil", "stranger", id=2)],
        f"/commits/{project.head}/status": {"statuses": [{"context": "ci/x", "state": "error"}]},
        f"/commits/{project.head}/check-runs": {
            "check_runs": [job, {"id": 8, "name": "fine", "conclusion": "success"}]
        },
        "/actions/jobs/7/logs": "2026-01-01T00:00:00Z E501 \x1b[1mlong\n##[error]exit 1\nclean-up",
    }
    assert "left out 1 comment" in project.ralph("feedback", "--from-pr").stderr
    assert "nothing new" in project.ralph("feedback", "--from-pr").stdout
    done = project.run([f"echo '<resolved>F1</resolved>'; {PROMISE}"], *ISSUE, "--pr")
    prompt = project.prompt(1)
    assert "as resolved: F2, F3" in done.stdout and "approving the pull request: Too" in prompt
    for words in ("on app.txt:1: Rename 2", "Too slow", "Add docs", '"ci/x" failed', "\nE501 long"):
        assert prompt.count(words) == 1
    assert not re.search("unsent|evil|fine|clean-up", prompt)
    [item] = project.json("feedback", "--from-pr", "--trust-issue")
    assert (item["id"], item["text"]) == ("F8", "stranger, on the pull request: evil")
    project.run([f"touch again; {PROMISE}"], *ISSUE, "--clean-slate")
    texts = str(project.json("feedback", "--from-pr"))
    assert "Add docs" in texts and "Too slow" not in texts  # a round has resolved that


def test_a_resume_after_a_squash_merge_opens_no_copy_of_the_merged_work(project, github):
    project.run([FINISH], "--verify", "true", "--pr", "--worktree", "--name", "job")
    project.sh("git merge -q --squash ralph/job; git commit -qm x; git push -q origin main")
    github.pull.update(state="closed", merged_at="2026-01-01", merge_commit_sha=project.head)
    project.ralph("feedback", "--from-pr")
    status = project.ralph("status").stdout
    assert "(merged)" in status and "--from-pr" not in status
    assert "remove  job: the branch" in project.ralph("clean", "--run", "job").stdout
    project.git("worktree", "add", "-q", "--detach", "../mine")
    assert "(merged)" in project.ralph("status", cwd=project.base / "mine").stdout

    text = project.ralph("run", "--resume").stdout
    assert text.index("was merged as other commits") < text.index("iteration 2/")
    assert "--pr failed" in text and len(github.pulls) == 1
    project.sh(re.search(r"merge that into this one: (.*)", text)[1] + " --no-edit")
    assert "opened the" in project.ralph("pr").stdout
    assert project.git("diff", "--name-only", f"main...{github.tip('ralph/job')}") == "file2.txt"


def test_the_advice_after_a_reviewers_commit_on_a_clean_slate_can_be_followed(project, github):
    github.add_issue("Do it")
    project.run([FINISH], *ISSUE, "--pr", "--clean-slate")
    theirs = colleague(project, "git commit -qm review")
    github.documents["/issues/40/comments"] = [post("Rename it")]
    project.ralph("feedback", "--from-pr")
    assert re.search(r"(?s)feedback: +F1.*--resume", project.ralph("status").stdout)
    text = project.ralph("run", "--resume").stdout
    assert text.index("--pr is going to fail") < text.index("iteration 2/")
    project.sh(re.findall(r"Merge them \((.*?)\),", text)[-1] + " --no-edit")
    assert "failed" not in project.ralph("run", "--resume").stdout
    project.git("merge-base", "--is-ancestor", theirs, github.tip(BRANCH))

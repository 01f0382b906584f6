"""Trials in which person.py interferes with one of the COMMANDS, and what must hold."""

import json
import random
import re
import tempfile
from functools import cache
from pathlib import Path

from harness import PROMISE, Project, plan, running_in, wait_for
from person import ACTIONS, uncommitted
from task_scripts import SEEN, landed

CHECK = "cat *.txt local/*.txt | grep -q fixed"
RESOLVE = "sed -i '/^[<|=>]/d' app.txt tests/notes"
# Round 1 passes only by an ignored file, and the later ones for real. All edit a test.
ROUNDS = [
    f"{RESOLVE}; mkdir -p local; echo fixed >> local/app.txt; echo one >> tests/notes; {PROMISE}",
    f"{RESOLVE}; echo fixed >> app.txt; echo two >> tests/notes; echo a >> local/state; {PROMISE}",
]
MERGE_CHECK = "! { test -e feature && ls caller-*; }"
# Each session leaves a text, which it reports once that is written. Two of the tasks conflict.
TASK = f"""file=${{RALPH_TASK:-rest}}; echo "work-$$-" >> "$file"; echo "work-$$-" >> {SEEN}/work
sed -i '/^[<|=>]/d' app.txt; test "$file" = feature || echo "$file" >> app.txt; {PROMISE}"""
KILLED = -9
# How a run that has begun may end. With jobs, the person's commit can break the check for good.
ENDINGS = {"run": {0, KILLED}, "jobs": {0, 1, 3, 6, KILLED}}


def prepare_run(project):
    return ["run", *project.agent(*ROUNDS), "--verify", CHECK, "-n", 5, "--json"]


def prepare_rollback(project):
    project.run(['echo "$RALPH_ROUND" | tee -a app.txt > "file$RALPH_ROUND"'], "-n", 2, code=1)
    project.write({"draft": "uncommitted\n"})
    return ["rollback", 0]


def prepare_apply(project):
    work = f"echo new > feature; echo two >> app.txt; {PROMISE}"
    project.run([work], "--worktree", "--verify", MERGE_CHECK)
    project.commit({"later": "on main\n"})
    return ["apply"]


def prepare_jobs(project):
    (project.seen / "work").touch()
    project.commit({"PRD.md": plan("feature", "left", "right")})
    return ["run", *project.agent(TASK), "-j", 3, "-n", 8, "--verify", MERGE_CHECK]


COMMANDS = {
    "run": prepare_run,
    "rollback": prepare_rollback,
    "apply": prepare_apply,
    "jobs": prepare_jobs,
}


def trials(seed):
    """Every action at every step of every command, shuffled. Half get a second interference."""
    rng, actions = random.Random(seed), list(ACTIONS)
    every = [(c, step, action) for c in COMMANDS for step in range(steps(c)) for action in actions]
    rng.shuffle(every)
    for command, step, action in every:
        second = [(step + rng.randrange(1, 40), rng.choice(actions))] if rng.random() < 0.5 else []
        yield command, [(step, action), *second]


@cache
def steps(command):
    with tempfile.TemporaryDirectory() as base:
        trial = Trial(base, command)
        assert trial.play([]).returncode == 0, trial.output
        return len(trial.log)


def run_trial(command, plan):
    """Play a command with interferences, then again without. Return the actions that took place."""
    with tempfile.TemporaryDirectory() as base:
        trial = Trial(base, command)
        try:
            if trial.play(plan).returncode == KILLED and plan[1:]:
                trial.play([(plan[1][0] - plan[0][0], plan[1][1])])  # disturb the recovery too
            trial.play([], may_commit_edits=True)
            trial.assert_nothing_is_lost()
        except AssertionError as error:
            acts = [record for record in trial.log if "action" in record]
            raise AssertionError(f"{command} {plan}: {error}\n{acts}\n{trial.output}") from error
        return [record["action"] for record in trial.log if "action" in record]


class Trial:
    def __init__(self, base, command):
        self.project = project = Project(base)
        self.command = command
        files = {"PROMPT.md": "Fix it.\n", ".gitignore": "local/\n", "app.txt": "one\n"}
        project.commit(files | {"shared": "first\n", "tests/notes": "first\n"})
        project.sh("git switch -qc other; echo FOREIGN > theirs; git add theirs")
        project.sh("git commit -qm other; git switch -q main")
        self.arguments, self.output, self._plays = COMMANDS[command](project), "", 0

    @property
    def log(self):
        return list(map(json.loads, (self.project.seen / "log").read_text().splitlines()))

    def play(self, plan, may_commit_edits=False):
        self._plays += 1
        plan = [(step, action, f"{self._plays}x{n}") for n, (step, action) in enumerate(plan)]
        person = {"plan": plan, "log": self.project.seen / "log"}
        flags = ["--allow-dirty"] if may_commit_edits and self.command in ENDINGS else []
        done = self.project.ralph(*self.arguments, *flags, code=None, person=person)
        self.output += f"{done.text}exit {done.returncode}\n"
        wait_for(lambda: not running_in(self.project.home))
        self.project.git("fsck", "--strict", "--no-dangling")
        if self.command in ENDINGS and re.search(r"iteration \d+/", done.text):
            assert done.returncode in ENDINGS[self.command], "the person has ended the run"
        else:
            assert done.returncode in (0, 1, 2, KILLED), "an unexpected exit code"
        if self.command != "rollback" and not flags:
            self._assert_uncommitted_text_is_untouched()
        has_own_file = "lent from your checkout: local" in self.output
        if self.command == "run" and done.returncode == 0 and not has_own_file:
            self._assert_passes_in_a_clone(json.loads(done.stdout)["commit"], CHECK)
        return done

    def assert_nothing_is_lost(self):
        project, acts = self.project, [record for record in self.log if "action" in record]
        findable = self._findable_text()
        lost = [text for act in acts for text in act["written"] if text not in findable]
        assert not lost, f"lost: {lost}"
        if self.command == "run":
            self._assert_rounds_hold_only_their_changes(acts)
        if self.command == "jobs":
            self._assert_tasks_land_once_and_break_nothing(findable)
        merges = project.git("log", "--branches", "--grep=^Merge ralph", "--format=%H").split()
        for merge in merges if self.command == "apply" else []:
            self._assert_passes_in_a_clone(merge, MERGE_CHECK)
        # A refusal may come before the clean-up, and a killed run on another branch has had none.
        if self.output.endswith("exit 0\n") and "\n" not in project.git("worktree", "list"):
            assert not project.git("for-each-ref", "refs/ralph/pins"), "pins are left"
        assert not project.has(".git/index.lock"), "index.lock is left"

    def _assert_uncommitted_text_is_untouched(self):
        """What no commit had after the person's last action is where it was, and in no commit."""
        acts = [record for record in self.log if "action" in record]
        expected = acts[-1]["uncommitted"] if acts else []
        now = uncommitted(self.project.dir, self.project.env)
        assert set(now) >= set(expected), f"moved or committed: {set(expected) - set(now)}"

    def _assert_rounds_hold_only_their_changes(self, acts):
        """Nobody deletes a line, and the other branches' files are not the agent's."""
        is_foreign_dirty = any("FOREIGN-UNCOMMITTED" in act["said"] for act in acts)
        for name in self.project.git(
            "for-each-ref", "--format=%(refname)", "refs/ralph/runs"
        ).split():
            journal = self.project.git("log", "--first-parent", "--format=%b", name)
            for commit in set(re.findall(r'"commit":"(\w{40})"', journal)):
                text = self.project.git("show", "--format=%s", commit, "--", ":!staged-*")
                if text.startswith("ralph iter"):
                    is_persons = text.startswith("ralph iter 0")  # it commits what they left
                    deleted = r"(?m)^-(first|text)" if is_persons else r"(?m)^-(?!--|[<|=>])"
                    assert not re.search(deleted, text), f"a round deleted a line: {text}"
                    assert is_foreign_dirty or "+FOREIGN" not in text, f"not the round's: {text}"

    def _assert_tasks_land_once_and_break_nothing(self, findable):
        project = self.project
        lost = [
            text for text in (project.seen / "work").read_text().split() if text not in findable
        ]
        assert not lost, f"lost by a task: {lost}"
        tasks = landed(project, "main")
        assert len(tasks) == len(set(tasks)), f"a task has landed twice: {tasks}"
        for name in project.git("for-each-ref", "--format=%(refname)", "refs/ralph/runs").split():
            journal = project.git("log", "--first-parent", "--format=%b", name)
            for merge in set(re.findall(r'"merge":"(\w{40})"', journal)):
                if not self._fails_in_a_clone(f"{merge}^", MERGE_CHECK):
                    self._assert_passes_in_a_clone(merge, MERGE_CHECK)

    def _findable_text(self):
        """What is on disk, on a branch, in a stash, or in a place that the output has named."""
        project = self.project
        named = re.findall(
            r"(?:git show|stash apply|saved in|in commit) ([0-9a-f]{10})", self.output
        )
        undo = ["--glob=refs/ralph/runs"] if "rollback --undo" in self.output else []
        stashes = project.git("stash", "list", "--format=%H").split()
        for commit in named:
            assert project.git("for-each-ref", "--contains", commit), f"no ref keeps {commit}"
        tips = ("--branches", "HEAD", *undo, *stashes, *named)
        ids = project.git("rev-list", "--objects", "--no-object-names", *tips)
        directories = map(Path, re.findall(r"/\S+/ralph/saved/\S+", self.output))
        files = [file for directory in directories for file in directory.rglob("*")]
        files += (f for f in project.dir.rglob("*") if ".git" not in f.parts)
        files += project.home.glob(".local/state/ralph-git/worktrees/*/*/*")  # until a resume
        texts = (file.read_text(errors="replace") for file in files if file.is_file())
        staged = project.git("grep", "--cached", "text-", code=None)
        return "\n".join([project.git("cat-file", "--batch", input=f"{ids}\n"), staged, *texts])

    def _assert_passes_in_a_clone(self, commit, check):
        assert not self._fails_in_a_clone(commit, check), f"{commit} fails in a fresh clone"

    def _fails_in_a_clone(self, commit, check):
        with tempfile.TemporaryDirectory() as clone:
            self.project.git("clone", "-q", "--no-checkout", ".", clone)
            self.project.git("checkout", "-q", commit, cwd=clone)
            return self.project.call("sh", "-c", check, cwd=clone, code=None).returncode != 0

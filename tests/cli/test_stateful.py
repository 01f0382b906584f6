"""Whatever rounds, people and gc do in whatever order, no content is lost."""

import tempfile
from itertools import count

from harness import Project
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

NAMES = st.sampled_from(["a", "b", "dir/c"])


class Checkout(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.base = tempfile.TemporaryDirectory()
        self.project, self.serial, self.owed = Project(self.base.name), count(), set()
        self.project.commit({"PROMPT.md": "Goal", "dir/keep": ""})
        self.rounds("a")

    def teardown(self):
        self.base.cleanup()

    def content(self):
        return f"content-{next(self.serial)}."

    def uncommitted(self):
        files = (self.project.dir / name for name in ("a", "b", "dir/c"))
        staged = self.project.git("grep", "--cached", "-h", "content-", code=None).split()
        return {*staged, *(file.read_text().strip() for file in files if file.exists())}

    @rule(name=NAMES)
    def rounds(self, name):
        present, first, second = self.uncommitted(), self.content(), self.content()
        scripts = [f"echo {first} > {name}", f"echo {second} > b"]
        self.project.run(scripts, "-n", 2, "--allow-dirty", "--checkpoint-interval", 1, code=1)
        self.owed |= {*present, first, second}

    @rule(name=NAMES, how=st.sampled_from(["write", "stage", "commit"]))
    def person(self, name, how):
        self.project.write({name: (content := self.content())})
        if how != "write":
            self.project.git("add", name)
        if how == "commit":
            self.project.git("commit", "-qm", "mine")
            self.owed.add(content)

    @rule(command=st.sampled_from(["rollback", "rollback 0", "rollback 2", "rollback --undo"]))
    def rollback(self, command):
        self.move(*command.split(), "--force")

    @rule(number=st.sampled_from([1, 2]))
    def revert(self, number):
        self.move("revert", number)

    def move(self, *command):
        present = self.uncommitted()
        code = self.project.ralph(*command, code=None).returncode
        assert code == 0 or (code == 2 and self.uncommitted() == present)
        self.owed |= present if code == 0 else set()

    @rule()
    def gc(self):
        self.project.sh("git reflog expire --expire=now --all; git gc -q --prune=now; git fsck")

    @invariant()
    def all_content_is_reachable(self):
        kept = self.project.reachable()
        assert [content for content in self.owed if content not in kept] == []


TestCheckout = Checkout.TestCase
TestCheckout.settings = settings(max_examples=6, stateful_step_count=14, phases=[Phase.generate])

"""Calls the plugin's hook as a client does."""

import json
import subprocess

from harness import ROOT, running_in, wait_for

HOOK = ROOT / "plugin/hooks/ralph.sh"
DONE = "<promise>DONE</promise>"


class Client:
    def __init__(self, project):
        self.project = project

    def input(self, event, **fields):
        common = {"session_id": "s-1", "cwd": str(self.project.dir), "hook_event_name": event}
        return json.dumps(common | fields, separators=(",", ":"))

    def call(self, event, env=None, code=0, **fields):
        return self.project.call("sh", HOOK, input=self.input(event, **fields), env=env, code=code)

    def prompt(self, text, **more):
        return json.loads(self.call("UserPromptSubmit", prompt=text, **more).stdout or "{}")

    def stop(self, message="", **more):
        """Whichever way the agent is sent back, its prompt is the `reason`."""
        output = self.call("Stop", last_assistant_message=message, **more).stdout
        answer = json.loads(output or "{}")
        context = answer.pop("hookSpecificOutput", None)
        return answer | ({"reason": context["additionalContext"]} if context else {})

    def stop_in_background(self):
        options = {"env": self.project.env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(["sh", HOOK], start_new_session=True, text=True, **options)
        process.stdin.write(self.input("Stop", last_assistant_message=DONE))
        process.stdin.close()
        wait_for(lambda: (self.project.seen / "held").exists())
        return process

    def ended(self):
        wait_for(lambda: not running_in(self.project.dir))
        return self.project.json("status")

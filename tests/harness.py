"""A real repository in a sealed environment, driven through the real command line."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
BIN = Path(sys.executable).parent
PYTEST = "python -m pytest -q -p no:cacheprovider"
PROMISE = "echo '<promise>DONE</promise>'"
WORK = 'echo "$RALPH_ROUND" > "file$RALPH_ROUND.txt"'
# A promise after a change that is not to text, so that it raises no doubt.
CHANGE = f'echo "$RALPH_RUN" > work; {PROMISE}'
# Does the round's task of PRD.md, if its title is one word.
TICK = 'touch "$RALPH_TASK.txt"; sed -i "s/^- \\[ \\] $RALPH_TASK$/- [x] $RALPH_TASK/" PRD.md'
TICK_AND_FINISH = f"{TICK}; grep -qF -- '- [ ] ' PRD.md || {PROMISE}"
TIMEOUT = 240  # seconds, for any one command
DECODING = {"encoding": "utf-8", "errors": "surrogateescape"}
# After this, `git stash pop` conflicts in app.txt.
STASH = "echo x > app.txt; git stash -q; echo y > app.txt; git commit -qam y"


def say(text):
    return f"printf '%s\\n' {shlex.quote(text)}"


def plan(*titles):
    return "".join(f"- [ ] {title}\n" for title in titles)


def decide(*lines):
    return say("<decision>\n" + "\n".join(lines) + "\n</decision>")


def explain(*lines):
    return say("<waivers>\n" + "".join(f"- {line}\n" for line in lines) + "</waivers>")


def points(*lines):
    return say("<points>\n" + "".join(f"- {line}\n" for line in lines) + "</points>")


def by_round(*scripts):
    """One script for each round, and the last from then on."""
    cases = "".join(f"{n})\n{script}\n;;\n" for n, script in enumerate(scripts[:-1], 1))
    return f'case "$RALPH_ROUND" in\n{cases}*)\n{scripts[-1]}\n;;\nesac'


def slow_except(quick, values):
    """Parameters, of which only the quick ones run by default."""
    return [
        each if each in quick else pytest.param(each, marks=pytest.mark.slow) for each in values
    ]


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


@cache
def _bubblewrap_works():
    trial = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(trial, capture_output=True).returncode


needs_bubblewrap = pytest.mark.skipif(not _bubblewrap_works(), reason="needs bubblewrap")
SANDBOXES = ["none", pytest.param("bwrap", marks=needs_bubblewrap)]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def running_in(directory):
    """The processes that work below a directory."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(directory) and process.status() != "zombie":
                found.append(process)
    return found


@cache
def _fork_server():
    command = [sys.executable, ROOT / "tests/fork_server.py"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _run_forked(argv, cwd, env, input, person=None):
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_text(text, **DECODING)
        request = {"arguments": argv[1:], "cwd": cwd, "env": env, "streams": streams}
        line = json.dumps(request | {"timeout": TIMEOUT, "person": person}, default=str)
        print(line, file=_fork_server().stdin, flush=True)
        status = int(_fork_server().stdout.readline())
        output = (path.read_text(**DECODING) for path in streams[1:])
        return subprocess.CompletedProcess(argv, status, *output)


def _run(argv, **options):
    return subprocess.run(argv, capture_output=True, timeout=TIMEOUT, **DECODING, **options)


def git_with_reftable():
    """.ci/run installs one into .venv if the system's is older than 2.45."""
    for program in filter(None, map(shutil.which, (ROOT / ".venv/git/bin/git", "git"))):
        if "--ref-format" in _run([program, "init", "-h"]).stdout.replace("[no-]", ""):
            return program
    return None


def _default_signals():
    """Under nohup, or in the background, the tests themselves ignore these."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


class Project:
    fork = True  # --no-fork turns it off

    def __init__(self, base, name="repo", init=True):
        self.base, self.dir = Path(base).resolve(), Path(base).resolve() / name
        self.home, self.bin, self.seen = (self.base / d for d in ("home", "bin", "seen"))
        for directory in (self.dir, self.home, self.bin, self.seen):
            directory.mkdir(parents=True, exist_ok=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        # No agent CLI of this machine is on this PATH, and none of its settings in this HOME.
        for program in ("git", "git-lfs", "jq", "bwrap", "node", "npm", "ssh-keygen", "zstd"):
            if (found := shutil.which(program)) and not (self.bin / program).exists():
                (self.bin / program).symlink_to(found)
        for agent in ("claude", "codex", "gemini", "opencode"):
            if shutil.which(agent, path="/usr/bin:/bin"):
                self.program(agent, "echo 'not in tests' >&2; exit 1")
        self.env = {
            "PATH": f"{self.bin}:{BIN}:/usr/bin:/bin",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "RALPH_SANDBOX": "none",
        }
        self._started = []
        if init:
            self.git("init", "-q", "-b", "main")

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()

    def _notice_check(self, argv):
        """The variable would override the check of a run that is resumed or inherited from."""
        config = self.dir / "ralph.config.json"
        is_configured = config.is_file() and b"verify" in config.read_bytes()
        if is_configured or any("--verify" in str(word) for word in argv):
            self.env.pop("RALPH_NO_VERIFY", None)

    def call(self, *argv, code=0, env=None, cwd=None, input="", runner=_run):
        self._notice_check(argv)
        done = runner(
            list(map(str, argv)),
            cwd=cwd or self.dir,
            env={k: v for k, v in (self.env | (env or {})).items() if v is not None},
            input=input,
        )
        done.text = done.stdout + done.stderr
        assert code is None or done.returncode == code, done.text[-6000:]
        assert "This is a bug" not in done.stderr, done.stderr
        return done

    def sh(self, script, **options):
        return self.call("sh", "-ec", script, **options).stdout

    def git(self, *arguments, **options):
        return self.call("git", *arguments, **options).stdout.strip()

    def ralph(self, *arguments, person=None, **options):
        """Forked, unless the test sets a variable that Python reads only as it starts."""
        needs_start = any(n.startswith(("PYTHON", "LANG", "LC_")) for n in options.get("env", ()))
        runner = _run_forked if self.fork and not needs_start else _run
        runner = partial(_run_forked, person=person) if person else runner
        return self.call(BIN / "ralph", *arguments, runner=runner, **options)

    def json(self, *arguments, **options):
        return json.loads(self.ralph(*arguments, "--json", **options).stdout)

    def agent(self, *rounds):
        """Options for an agent that runs one script a round, and the last from then on."""
        script = f'cat 2>/dev/null > "{self.seen}/$RALPH_ROUND" || :\n{by_round(*rounds)}'
        return ["--agent-cmd", shlex.quote(str(self.program("agent", script)))]

    def roles(self, **scripts):
        """Options for an agent with a script for each role. The latest prompt of each is kept."""
        cases = "".join(f"{role}) {script}\n;;\n" for role, script in scripts.items())
        log = f'echo "$RALPH_ROLE $RALPH_MODEL" >> {self.seen}/roles'
        log += f"; cp $RALPH_ROUND_PROMPT {self.seen}/$RALPH_ROLE"
        return self.agent(f"{log}\ncase $RALPH_ROLE in\n{cases}esac")

    def sessions(self):
        return [line.split()[0] for line in self.prompt("roles").splitlines()]

    def run(self, rounds, *arguments, **options):
        return self.ralph("run", *self.agent(*rounds), *arguments, **options)

    def start(self, *arguments, env=None):
        self._notice_check(arguments)
        process = subprocess.Popen(
            [BIN / "ralph", *map(str, arguments)],
            cwd=self.dir,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=_default_signals,
        )
        self._started.append(process)
        return process

    def start_held(self, rounds, *arguments):
        """A run in the background, once it has reached a script that ends in self.hold."""
        (self.seen / "held").unlink(missing_ok=True)
        process = self.start("run", *self.agent(*rounds), *arguments)
        wait_for(lambda: (self.seen / "held").exists() or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()
        return process

    @property
    def hold(self):
        return f'touch "{self.seen}/held"; until [ -e "{self.seen}/go" ]; do sleep 0.05; done'

    def release(self):
        (self.seen / "go").touch()

    def program(self, name, script):
        path = self.bin / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def write(self, files):
        for name, content in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="by hand"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.head

    def read(self, name):
        return (self.dir / name).read_text()

    def has(self, name):
        return os.path.lexists(self.dir / name)

    def prompt(self, number):
        return (self.seen / str(number)).read_text()

    def log(self, *arguments):
        return self.json("log", *arguments)

    def why_not_done(self):
        """The checks that refused the last round's promise, each as "KIND NAME: RESULT"."""
        last = self.log()[-1]
        failed = [check for check in last["checks"] if not check["passed"]]
        assert last["promised"] and failed, last
        return "\n".join(f"{check['kind']} {check['name']}: {check['result']}" for check in failed)

    def assert_made_no_promise(self):
        """The one round ran well and nothing failed, so only the promise was missing."""
        [round] = self.log()
        assert (round["promised"], round["gate"], round["flags"]) == (False, "none", [])
        assert not round["summary"].startswith("(failed")

    def flags(self):
        return [round["flags"] for round in self.log()]

    def tracked(self, revision="HEAD"):
        return set(self.git("ls-tree", "-r", "-z", "--name-only", revision).split("\0")) - {""}

    def objects(self, directory="."):
        return self.git("-C", directory, "cat-file", "--batch-all-objects", "--batch")

    def reachable(self):
        """The content of every blob that a ref keeps alive."""
        ids = self.git("rev-list", "--objects", "--all", "--no-object-names")
        return self.git("cat-file", "--batch", input=ids + "\n")

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    @property
    def dirty(self):
        return self.git("status", "--porcelain")

    def state(self):
        """All that a refusal must leave as it was."""
        paths = [p for p in self.dir.rglob("*") if ".git" not in p.relative_to(self.dir).parts]
        files = {path: path.is_file() and path.read_bytes() for path in paths}
        return files, self.git("for-each-ref"), self.git("ls-files", "-s"), self.git("config", "-l")

    def refused(self, *arguments, says, code=2, **options):
        before = self.state()
        done = self.ralph(*arguments, code=code, **options)
        for words in [says] if isinstance(says, str) else says:
            assert words in done.stderr, done.text
        assert "Traceback" not in done.text
        assert self.state() == before

"""ralph against the shell loop that anyone can write, side by side in one run.

    .venv/bin/python benchmarks/run.py [MEASURE]...

Measures: rounds, sandbox, long, help, history, gate, tests, jobs, start, review, prompt, memory.
The agent is a script that changes one file and writes a decision. Most measures have no check.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

RALPH = str(Path(sys.executable).parent / "ralph")
AGENT = """cat > "$SEEN/prompt"
echo "$$ $RALPH_ROUND" > d0/f0.txt
echo "<summary>Step $RALPH_ROUND</summary><decision>"
echo "- ruled out: approach ${LEARNS:+$RALPH_ROUND}, which was slower"
echo "- next: try approach $$</decision>"
"""
SHELL_LOOP = """for i in $(seq "$1"); do
  cat PROMPT.md | sh "$SEEN/agent.sh"
  git add -A && git commit -qm "round $i"
done"""
PACKAGES = ["react@18", "react-scripts@5", "typescript@4"]
REPEATS = 5


def call(*argv, cwd=None, input=None):
    """Returns wall-clock and CPU seconds, of all that it started."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, argv)), cwd=cwd, input=input, capture_output=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 1) and b"ralph:" not in done.stderr, done.stdout + done.stderr
    return wall, sum(after[:2]) - sum(before[:2])


def output(*argv, cwd):
    return subprocess.check_output(argv, cwd=cwd, text=True)


def repository(name, files):
    """With 100 files in a directory."""
    top = Path(os.environ["SEEN"], name)
    for number in range(files):
        (top / f"d{number // 100}").mkdir(parents=True, exist_ok=True)
        (top / f"d{number // 100}/f{number % 100}.txt").write_text(f"file {number}\n")
    (top / "PROMPT.md").write_text("Goal")
    time.sleep(1.1)  # or git would not trust its index for these files
    call("sh", "-c", "git init -q -b main; git add -A; git commit -qm first; git gc -q", cwd=top)
    return top


def loop(top, rounds, *flags, mode="--new"):
    agent = ["--agent-cmd", "sh $SEEN/agent.sh", "--no-verify", "--stability-threshold", "1"]
    return call(RALPH, "run", *agent, "--sandbox", "none", "-n", rounds, mode, *flags, cwd=top)


def shell_loop(top, rounds):
    return call("sh", "-c", SHELL_LOOP, "sh", rounds, cwd=top)


def per_added_round(runners, many):
    """For each runner in turn: (a long run - a short one) / the rounds between, as medians."""
    samples = [[] for _ in runners]
    for _ in range(REPEATS):
        for runner, found in zip(runners, samples, strict=True):
            short, long = runner(3), runner(3 + many)
            found.append([(b - a) / many for a, b in zip(short, long, strict=True)])
    return [[median(column) for column in zip(*found, strict=True)] for found in samples]


def show(what, ours, theirs, unit="ms", scale=1000):
    print(
        f"{what}: {ours * scale:.1f} / {theirs * scale:.1f} {unit} = {ours / theirs:.2f}",
        flush=True,
    )


def rounds():
    """Adding and removing a large work tree varies by many rounds, so it is shown apart."""
    for files, many in ((100, 90), (20_000, 40), (100_000, 15)):
        a, b = (repository(f"{who}-{files}", files) for who in ("ralph", "shell"))
        samples = []
        for _ in range(REPEATS):
            whole, ours = loop(a, many + 2)[0], seconds_per_round(a, many)
            samples.append((ours, shell_loop(b, many)[0] / many, whole - ours * (many + 2)))
        ours, theirs, once = map(median, zip(*samples, strict=True))
        show(f"round at {files} files, ralph / shell", ours, theirs)
        show(f"start and end of a run at {files} files / a round of the shell", once, theirs)
        for top in (a, b):
            shutil.rmtree(top)


def sandbox():
    top = repository("sandbox", 100)
    runners = [lambda n: loop(top, n, "--sandbox", "bwrap"), lambda n: loop(top, n)]
    on, off = per_added_round(runners, 60)
    show("round, with / without the sandbox", on[0], off[0])


def long():
    for name, learns in (
        ("its memory stays as it is", ""),
        ("it rules out a path each round", "1"),
    ):
        print(f"1,000 rounds, where {name}:")
        thousand_rounds(repository(f"long{learns}", 100), learns)


def thousand_rounds(top, learns):
    sizes_file = top.with_suffix(".sizes")
    script = f'wc -c < "$RALPH_ROUND_PROMPT" >> {sizes_file}; LEARNS={learns} sh $SEEN/agent.sh'
    agent, total = ("--agent-cmd", script), 1001
    loop(top, total, *agent, "--name", "job")
    sizes = [int(size) for size in sizes_file.read_text().split()]
    show("prompt, round 1000 / round 10", sizes[999], sizes[9], "kB", 0.001)
    show("prompt, round 1000 / round 200", sizes[999], sizes[199], "kB", 0.001)
    early, late = (stored(top, last) for last in (12, 999))
    show("stored in git, round 1000 / round 10", late[0], early[0], "kB", 0.001)
    show("stored in all, round 1000 / round 10", sum(late), sum(early), "kB", 0.001)

    other, pairs = repository(f"{top.name}-new", 100), []
    for _ in range(3 * REPEATS):
        loop(top, total := total + 21, *agent, mode="--resume")
        loop(other, 21, *agent)
        pairs.append([seconds_per_round(each, 18) for each in (top, other)])
    assert f'"rounds": {total}' in output(RALPH, "status", "--run", "job", "--json", cwd=top)
    show(
        "time, a round after the 1000th / one of a new run", *map(median, zip(*pairs, strict=True))
    )


def seconds_per_round(top, count):
    """Of the latest run's last rounds, by its journal. That leaves out loading the run."""
    name = json.loads(output(RALPH, "status", "--json", cwd=top))["run"]
    entries = (f"refs/ralph/runs/{name}~{back}" for back in (1, count + 1))
    last, first = (
        json.loads(output("git", "show", "-s", "--format=%b", e, cwd=top)) for e in entries
    )
    return (last["at"] - first["at"]) / count


def stored(top, last):
    """What the six rounds up to `last` added, for each: packed as git would, and archived."""
    pack, packed = ["git", "pack-objects", "--revs", "--thin", "--stdout", "-q"], b""
    for ref, end in (("refs/notes/ralph", 1001), ("refs/ralph/runs/job", 1002)):  # and its rounds
        span = f"{ref}~{end - last}\n^{ref}~{end - last + 6}\n"
        packed += subprocess.check_output(pack, cwd=top, input=span.encode())
    archives = (top / f".ralph/archive/job/checkpoint-{n}.tar.zst" for n in (last - 3, last))
    return len(packed) / 6, sum(file.stat().st_size for file in archives) / 6


def alternately(one, other, repeats=15):
    pairs = [(one()[0], other()[0]) for _ in range(repeats)]
    return [median(column) for column in zip(*pairs, strict=True)]


def help():
    pair = alternately(
        lambda: call(RALPH, "--help"), lambda: call(sys.executable, "-c", "import click")
    )
    show("ralph --help / import click", *pair)


def history():
    """Half of the other commits are before the run, and half after it."""
    plain, deep = repository("plain", 100), repository("deep", 100)
    commit = "commit refs/heads/main\ncommitter a <a@example.com> {} +0000\ndata 1\nx\n"

    def add_commits():
        stream = commit.format(0) + "from refs/heads/main^0\n"
        stream += "".join(map(commit.format, range(1, 50_000)))
        call("git", "fast-import", "--quiet", cwd=deep, input=stream.encode())

    add_commits()
    for top in (plain, deep):
        loop(top, 20)
    add_commits()
    assert int(output("git", "rev-list", "--count", "HEAD", cwd=deep)) > 100_000
    for command in ("status", "log"):
        calls = (lambda top=top, c=command: call(RALPH, c, cwd=top) for top in (deep, plain))
        show(f"ralph {command}, 100,000 other commits / none", *alternately(*calls))


def gate():
    """The time of a round with a promise, less that of the checks, as the journal has them."""
    top = repository("gate", 20_000)
    (top / "tests").mkdir()
    for module in range(200):
        cases = (f"def test_{n}():\n    assert double({n}) == {2 * n}\n" for n in range(50))
        (top / f"tests/test_{module}.py").write_text("from lib import double\n" + "".join(cases))
    (top / "lib.py").write_text("def double(n):\n    return 2 * n\n")
    call("sh", "-c", "git add -A; git commit -qm tests; sleep 1.1; git status", cwd=top)
    code = 'printf "def f$$(n):\\n    return n + 1\\n" >> lib.py'
    test = 'printf "def test_x$$():\\n    assert double(1) == 2\\n" >> tests/test_0.py'
    for what, work in (("code", code), ("code and a test", f"{code}; {test}")):
        own, check = map(median, zip(*(promise(top, work) for _ in range(3)), strict=True))
        status = median(call("git", "status", cwd=top)[0] for _ in range(REPEATS))
        show(f"the gate's own cost for new {what} / git status", own, status)
        show(f"the gate's own cost for new {what} / one run of pytest", own, check)


def promise(top, work):
    agent = ["--agent-cmd", f"{work}; echo '<promise>DONE</promise>'", "--sandbox", "none"]
    check = f"{sys.executable} -m pytest -q -p no:cacheprovider"
    call(RALPH, "run", *agent, "--verify", check, "--new", "--name", "job", cwd=top)
    name = json.loads(output(RALPH, "status", "--json", cwd=top))["run"]
    entry = output("git", "show", "-s", "--format=%b", f"refs/ralph/runs/{name}~", cwd=top)
    round = json.loads(entry)
    verdict = round["verdict"]
    assert verdict["final"] and verdict["checks"][0]["tests"]["passed"] >= 10_000
    seconds = [each.get("seconds", 0) for each in verdict["checks"]]
    return round["seconds"] - sum(seconds), seconds[0]


def tests():
    """The check only copies a report, in which another test fails in each round."""
    tops = [suite(count) for count in (50_000, 5_000)]
    check = """sed "/_$(cut -d' ' -f2 d0/f0.txt)'/s|/>|><failure/></testcase>|" $SUITE > j.xml"""
    flags = ["--agent-cmd", "sh $SEEN/agent.sh", "--sandbox", "none", "--stability-threshold", "1"]

    def run(top, rounds, *name):
        gate = ["--verify", f"SUITE={top}.xml; {check}; false", "--junit", "j.xml"]
        return call(RALPH, "run", *flags, *gate, "--patience", 99, "-n", rounds, *name, cwd=top)

    large, small = per_added_round([lambda n, top=top: run(top, n, "--new") for top in tops], 10)
    show("round with 50,000 / 5,000 tests", large[0], small[0])
    run(tops[0], 10, "--new", "--name", "job")
    start, end = (journal_size(tops[0], f"refs/ralph/runs/job~{n}") for n in (11, 1))
    show("stored with 50,000 tests, a round / the start", (end - start) / 10, start, "kB", 0.001)


def suite(count):
    top = repository(f"suite-{count}", 100)
    (top / ".git/info/exclude").write_text("j.xml")
    case = "<testcase classname='tests.test_module{}' name='test_behaviour_{}'/>\n"
    cases = "".join(case.format(number // 50, number) for number in range(count))
    top.with_suffix(".xml").write_text(f"<testsuite>\n{cases}</testsuite>")
    return top


def journal_size(top, entry):
    """On disk, with all that the entry keeps."""
    return int(output("git", "rev-list", "--objects", "--disk-usage", entry, cwd=top))


def jobs():
    """The agent sleeps, writes its task's file and promises. Each figure is a whole run."""
    show(
        "16 tasks of 5 s, in a row / with -j 8",
        80,
        median(plan_of(16, 8, 5) for _ in range(3)),
        "s",
        1,
    )
    check = ("--verify", "sleep 2")
    pair = [plan_of(16, slots, 5, *check) for slots in (1, 8)]
    show("the same with a check of 2 s, -j 1 / -j 8", *pair, "s", 1)
    pairs = [[plan_of(n, 8, 0, "--verify", "true") / n for n in (200, 20)] for _ in range(3)]
    show("a task that takes no time, of 200 / of 20", *map(median, zip(*pairs, strict=True)))
    count = Path(os.environ["SEEN"], "set-ups")
    plan_of(20, 4, 1, "--verify", "true", "--setup", f"pwd >> {count}")
    trees = count.read_text().splitlines()
    print(f"20 tasks with -j 4: {len(trees)} set-ups in {len(set(trees))} trees")


def plan_of(tasks, slots, seconds, *gate):
    top = repository("plan", 100)
    (top / "PRD.md").write_text("".join(f"- [ ] task{number}\n" for number in range(tasks)))
    promise = "echo '<promise>DONE</promise>'"
    tick = f'sed -i "s/ ] $RALPH_TASK$/x] $RALPH_TASK/" PRD.md; grep -qF "[ ]" PRD.md || {promise}'
    agent = f'sleep {seconds}; echo $$ > "$RALPH_TASK"; {tick if slots == 1 else promise}'
    flags = ["--agent-cmd", agent, "--sandbox", "none", "-n", tasks, *(gate or ["--no-verify"])]
    wall, _ = call(RALPH, "run", "-j", slots, *flags, cwd=top)
    assert '"outcome": "done"' in output(RALPH, "status", "--json", cwd=top)
    shutil.rmtree(top)
    return wall


def start():
    """From the command to the agent's start, in bubblewrap. It needs npm and its registry."""
    top = repository("start", 100)
    (top / ".gitignore").write_text("node_modules\n")
    (top / "package.json").write_text("{}")
    call("npm", "install", "--ignore-scripts", *PACKAGES, cwd=top)
    call("sh", "-c", "git add -A; git commit -qm packages", cwd=top)
    stamp = Path(os.environ["SEEN"], "stamps")
    stamp.mkdir()
    trees = Path(os.environ["XDG_STATE_HOME"], "ralph-git")
    agent = f"date +%s.%N > {stamp}/time; until [ -e {stamp}/go ]; do sleep 0.1; done"
    flags = ["--verify", "test -d node_modules/react", "--sandbox", "bwrap", "--writable", stamp]
    sizes = []

    def to_round_one():
        argv = [RALPH, "run", "--new", "-n", "1", "--agent-cmd", agent, *flags]
        started = time.time()
        with subprocess.Popen(argv, cwd=top, stdout=subprocess.DEVNULL) as process:
            while not (stamp / "time").exists() and process.poll() is None:
                time.sleep(0.05)
            sizes.append(megabytes(trees))
            (stamp / "go").touch()
        seconds = float((stamp / "time").read_text()) - started
        for file in stamp.iterdir():
            file.unlink()
        return [seconds]

    pair = alternately(to_round_one, lambda: call("npm", "ci", "--ignore-scripts", cwd=top), 5)
    show("start to round 1 / npm ci from its cache", *pair)
    show("both trees / node_modules", max(sizes), megabytes(top / "node_modules"), "MB", 1)


def megabytes(path):
    return int(output("du", "-sk", path, cwd=path).split()[0]) / 1024


def review():
    """A run of one round. The review's session and its ten commands take no time themselves."""
    points = "".join(f"- met: point {number} \\`true\\`\n" for number in range(10))
    work = "echo $RALPH_RUN > work; echo '<promise>DONE</promise>'"
    agent = f'if [ $RALPH_ROLE = review ]; then echo "<points>\n{points}</points>"; else {work}; fi'
    run = (RALPH, "run", "--new", "--agent-cmd", agent, "--verify", "true", "--sandbox", "bwrap")
    for files in (100, 20_000):
        top = repository(f"review-{files}", files)
        pairs = [
            [call(*run, flag, cwd=top)[0] for flag in ("--no-review", "--review")]
            for _ in range(REPEATS)
        ]
        assert "10 of 10 points shown" in output(RALPH, "status", cwd=top)
        without, with_one = map(median, zip(*pairs, strict=True))
        show(f"a run at {files} files, with a review / without", with_one, without)


def prompt():
    """With a check and a plan, which add to it. Counted by GPT-2's tokenizer if there is one."""
    top = repository("first", 1)
    (top / "PRD.md").write_text("- [ ] Task")
    flags = ["--agent-cmd", "sh $SEEN/agent.sh", "--verify", "false", "--sandbox", "none"]
    call(RALPH, "run", *flags, "-n", 1, cwd=top)
    text = Path(os.environ["SEEN"], "prompt").read_text().replace(str(top), "")
    print(f"first prompt: {len(text)} characters, {len(text.split())} words")
    try:
        from tokenizers import Tokenizer
    except ImportError:
        print("for its tokens: pip install 'tokenizers<1'")
    else:
        tokens = Tokenizer.from_pretrained("openai-community/gpt2").encode(text)
        print(f"first prompt: {len(tokens)} tokens")


def memory():
    top = repository("memory", 100)
    floods = {"in lines": "yes 'a line of output'", "in one line": "tr '\\0' x < /dev/zero"}
    for kind, flood in floods.items():
        flags = ["--agent-cmd", f"{flood} | head -c 300000000", "--max-tokens", "1G", "-n", "1"]
        argv = [RALPH, "run", *flags, "--no-verify", "--new", "--sandbox", "none"]
        process = subprocess.Popen(argv, cwd=top, stdout=subprocess.DEVNULL)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        assert '"tokens": 7500' in output(RALPH, "status", "--json", cwd=top)
        print(f"peak memory with 300 MB of output {kind}: {peak:.0f} MB")
    large_file(top)
    wide_change()


def wide_change():
    top = repository("wide", 100)
    for file in range(5000):
        code = (
            f"def f{file}_{n}(a, b):\n    return [a + b * {n}, {{'k': a}}]\n" for n in range(170)
        )
        (top / f"d0/m{file}.py").write_text("\n\n".join(code))
    call("sh", "-c", "git add -A; git commit -qm code", cwd=top)
    work = "sed -i '1i X = 1' d0/*.py; echo '<promise>DONE</promise>'"
    argv = [RALPH, "run", "--agent-cmd", work, "--verify", "true", "--sandbox", "none"]
    process = subprocess.Popen(argv, cwd=top, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"peak memory with a line added to 5,000 source files: {usage.ru_maxrss // 1024} MB")


def large_file(top):
    """The peak of ralph and of each git that it starts, with a tracked file of random bytes."""
    work = "head -c 300000000 /dev/urandom > d0/f0.txt; echo '<promise>DONE</promise>'"
    run = ["run", "--agent-cmd", work, "--verify", "test -s d0/f0.txt", "--sandbox", "none"]
    peaks = {}
    for arguments in (run, run, ["report"], ["diff"], ["revert", "1"], ["rollback", "--undo"]):
        process = subprocess.Popen([RALPH, *arguments], cwd=top, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks[arguments[0]] = max(peaks.get(arguments[0], 0), usage.ru_maxrss // 1024)
    print(f"peak memory in MB with a tracked file of 300 MB: {peaks}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"SEEN": scratch, "GIT_CONFIG_GLOBAL": f"{scratch}/config"}
        os.environ["XDG_STATE_HOME"] = scratch
        Path(scratch, "config").write_text(
            "[user]\nname = a\nemail = a@example.com\n[gc]\nauto = 0\n"
        )
        Path(scratch, "agent.sh").write_text(AGENT)
        every = [rounds, sandbox, long, help, history, gate, tests, jobs, start, review]
        every += [prompt, memory]
        for measure in [globals()[name] for name in sys.argv[1:]] or every:
            measure()

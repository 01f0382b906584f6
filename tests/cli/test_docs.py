"""The manual agrees with the product. To regenerate: scripts/test -n0 -k docs --update-docs"""

import re

import click
import pytest
import yaml
from harness import (
    PROMISE,
    ROOT,
    TICK,
    Project,
    decide,
    explain,
    needs,
    needs_bubblewrap,
    plan,
    say,
)
from stand_ins import result

from ralph_git.cli import COMMANDS_BY_NAME, ralph
from ralph_git.cli.options import shown_default
from ralph_git.config import types
from ralph_git.config.settings import OPTIONS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETTINGS = {option.name for option in OPTIONS}
DONE = "<promise>DONE</promise>"


@pytest.fixture
def generated(request):
    def compare(page, name, text):
        path = ROOT / "docs" / page
        before, rest = path.read_text().split(f"<!-- {name} -->\n")
        present, after = rest.split(f"<!-- /{name} -->\n")
        if request.config.getoption("--update-docs"):
            path.write_text(f"{before}<!-- {name} -->\n{text}<!-- /{name} -->\n{after}")
        else:
            assert present == text

    return compare


def commands():
    for name in COMMANDS_BY_NAME:
        command = ralph.get_command(click.Context(ralph), name)
        for inner, each in getattr(command, "commands", {"": command}).items():
            if not each.hidden:
                yield f"{name} {inner}".strip(), each


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |\n" for row in lines)


def command_row(name, command):
    arguments = [p.make_metavar(None) for p in command.params if isinstance(p, click.Argument)]
    options = [p for p in command.params if isinstance(p, click.Option)]
    takes_all = {p.name for p in options} >= SETTINGS
    own = [f"`{p.opts[-1]}`" for p in options if not (takes_all and p.name in SETTINGS)]
    own += ["the settings"] * takes_all
    usage = " ".join(["ralph", name, *arguments])
    return [f"`{usage}`", command.get_short_help_str(200), ", ".join(own)]


def setting_row(option):
    flag = f"{option.flag} {option.type.metavar}".strip()
    default = shown_default(option)
    if option.type is types.SWITCH:
        flag = flag.replace("--", "--[no-]", 1) if option.has_negation else flag
        default = str(option.default).lower()
    shown = " ".join(
        f"`{each}`" for each in (option.default if option.type.many else [default]) if each
    )
    return [f"`{flag}`" + " …" * option.type.many, f"`{option.key}`", shown, option.help]


def test_the_reference_lists_every_command_and_setting(generated):
    rows = (command_row(name, command) for name, command in commands())
    generated("reference.md", "commands", table(["command", "does", "options"], rows))
    header = ["flag", "key", "default", "meaning"]
    generated("reference.md", "settings", table(header, map(setting_row, OPTIONS)))


def test_the_reference_lists_every_json_field(project):
    project.run([PROMISE])
    text = (ROOT / "docs/reference.md").read_text().partition("## JSON")[2]
    assert [k for k in (*project.json("status"), *project.log()[0]) if f"`{k}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_use_real_options(page):
    text, known = page.read_text().replace("\\\n", ""), dict(commands())
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        linked = (page.parent / (target or page.name)).read_bytes().lower()
        linked = linked.translate(None, b",.:")
        assert not anchor or f"# {anchor.replace('-', ' ')}\n".encode() in linked
    for name, rest in re.findall(rf"\bralph ({'|'.join(known)})\b([^`#|\n]*)", text):
        flags = {flag for p in known[name].params for flag in (*p.opts, *p.secondary_opts)}
        unquoted = re.sub(r"""".*?"|'.*?'| -- .*""", "", rest)
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", unquoted)) <= flags


@pytest.fixture
def demo(empty):
    empty.ralph("demo", env={"TMPDIR": str(empty.seen)})
    [empty.dir] = empty.seen.glob("ralph-demo-*")
    return empty


def test_the_prompt_in_the_manual_is_a_real_one(demo, generated):
    prompt = demo.ralph("show", 3).stdout.split("==> Prompt\n")[1].split("\n==> ")[0]
    prompt = re.sub(r"[^`\s]*/(python)[\d.]*\b", r"\1", prompt.replace(f"{demo.dir}/", ""))
    prompt = re.sub(r"(?m)^ *[~^]+\n", "", re.sub(r"in \d\.\d+s", "in 0.001s", prompt))
    generated("memory.md", "prompt", f"````text\n{prompt}````\n")


@needs("zstd")
def test_a_run_can_be_read_and_undone_without_ralph(demo):
    script = (ROOT / "docs/format.md").read_text().split("```sh\n")[1].split("```")[0]
    end = demo.head
    text = demo.sh(script)
    for words in ("ruled out: a list", '"outcome":"done"', "You are round 2", "iter 0: start"):
        assert words in text
    assert demo.head == end


def test_the_first_run_goes_from_a_goal_to_a_merge(empty, generated):
    test = "from price import total\n\n\ndef test_sum():\n    assert total(2.5, 3) == 5\n"
    code = "from math import floor\n\n\ndef total(*prices):\n    return floor(sum(prices))\n"
    empty.commit({"price.py": code, "test_price.py": test})
    work = "sed -i 's/floor/ceil/; s/== 5/== 6/' *.py"
    reason = explain("test_price.py: totals are now rounded up")
    _, agent = empty.agent(f"{work}; echo Round totals up; {reason}; {PROMISE}")
    page = (ROOT / "docs/first-run.md").read_text().partition("## A new project")[0]
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page)
    texts = [
        empty.sh(block, env={"RALPH_AGENT_CMD": agent}, code=6 if "ralph run" in block else 0)
        for block in blocks
    ]
    waiver = re.search(r"(?s)1 waiver:\n.*?\n\n(?=  accept)", texts[2])[0]
    generated("first-run.md", "waiver", f"```text\n{waiver.strip()}\n```\n")
    assert "ceil" in empty.read("price.py") and empty.git("branch") == "* main"


def test_a_new_project_goes_from_a_sentence_to_done(tmp_path):
    page = (ROOT / "docs/first-run.md").read_text().partition("## A new project")[2]
    planning, running = page.split("```sh\n")[1].split("```")[0].splitlines()
    project = Project(tmp_path, init=False)
    project.sh(planning, env={"RALPH_AGENT_CMD": say(f"<plan>\n{plan('lend')}</plan>")})
    test = say("import books\ndef test_count(): assert books.COUNT")
    work = f"echo 'COUNT = 1' > books.py; {test} > test_books.py"
    _, agent = project.agent(f"{work}; {TICK}; {PROMISE}")
    project.sh(running, env={"RALPH_AGENT_CMD": agent})
    assert "lending books" in project.prompt(1) and project.has("books.py")


def workflow_steps(number):
    text = (ROOT / "docs/github.md").read_text().split("```yaml\n")[number].split("```")[0]
    [job] = yaml.safe_load(text)["jobs"].values()
    return {step.get("name"): step.get("run") for step in job["steps"]}


@pytest.fixture
def job(project, github):
    """Runs a workflow's scripts in a fresh clone. Its agent says what the environment has."""
    work = f'touch new; test "$SAYS" = done && {result(DONE)} || {result("No")}'
    review = result("<veto>none</veto>")
    project.program("claude", f'if [ "$RALPH_ROLE" = review ]; then {review}; else {work}; fi')

    def run(name, first, says="done"):
        project.sh(f"git clone -q http://github.localhost/o/r.git {project.base}/{name}")
        project.dir = project.base / name
        env = {"RUN": name, "ISSUE": "12", "RUNNER_TEMP": str(project.base), "SAYS": says}
        env |= {"GITHUB_STEP_SUMMARY": str(project.seen / "summary"), "MAX_ITER": "1"}
        env |= {"RALPH_NO_VERIFY": None, "RALPH_VERIFY": "test -e new"}
        project.sh(first, env=env, code=int(says != "done"))
        project.sh(workflow_steps(1)["Push"], env=env)

    return run


@needs("gh")
@needs_bubblewrap
def test_the_workflow_for_an_issue_keeps_the_work_of_any_run(project, github, job):
    github.add_issue("Do it")
    job("ci-1", workflow_steps(1)["Run"], says="nothing")
    assert github.pull["draft"] and "new (added)" in project.prompt("summary")
    job("ci-2", workflow_steps(1)["Run"])
    assert not github.pull["draft"] and "new" in github.hub("ls-tree", "ralph/issue-12")
    project.sh("git init -q ../copy; git -C ../copy fetch -q ../hub main:old")
    project.dir = project.base / "copy"
    project.git("switch", "-q", "old")
    project.run([f"{decide('- next: mine')}; {PROMISE}"], "Another goal", "--no-verify")
    recovery = re.search("`(git remote add ci .*?)`", (ROOT / "docs/github.md").read_text())[1]
    project.sh(recovery.replace("FILE", "../ci-1"))
    assert project.json("status", "--run", "ci-1")["rounds"] == 1
    assert "mine" in project.git("notes", "--ref=ralph", "show", "HEAD")
    project.git("notes", "--ref=ralph", "show", "ci/ralph/ci-1")


@needs("gh")
@needs_bubblewrap
def test_the_nightly_workflow_opens_no_second_copy(project, github, job):
    nightly = (ROOT / "docs/github.md").read_text().split("```sh\n")[2].split("```")[0]
    job("ci-1", nightly)
    job("ci-2", nightly)
    assert github.pull["head"]["ref"] == "ralph/ci-1" and len(project.json("runs")) == 1


def test_the_workflow_for_a_pull_request_finds_a_deleted_test(calc):
    calc.sh("git switch -qc change; sed -i '/test_add/,+2d' tests/*.py; git commit -qam cheat")
    calc.sh("git switch -q main; git merge -q --no-ff --no-edit change")
    calc.sh(f"git clone -q --depth 2 file://{calc.dir} ../ci")
    assert "test_add" in calc.sh(workflow_steps(2)["Check"], cwd=calc.base / "ci", code=6)


@needs("jq")
@pytest.mark.parametrize("recipe", ["ntfy", "Slack"])
def test_the_notifier_recipes_work_with_a_stand_in_for_curl(project, recipe):
    text = (ROOT / "docs/unattended.md").read_text()
    script = project.program("notify", text.split(f"```sh\n# {recipe}\n")[1].split("```")[0])
    project.program("curl", f"cat > {project.seen}/sent")
    project.run([f"touch new; {PROMISE}"], "--clean-slate", "--name", "job", "--notify", script)
    assert "done after 1 iteration" in project.prompt("sent").lower()

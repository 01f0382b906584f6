"""The manual agrees with the product. To regenerate: scripts/test -n0 -k docs --update-docs"""

import re

import click
import pytest
import yaml
from harness import PROMISE, ROOT, needs, needs_bubblewrap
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
        linked = (page.parent / (target or page.name)).read_bytes().lower().replace(b",", b"")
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
    prompt = demo.ralph("show", 3).stdout.split("==> Prompt\n")[1].split("\n==> Reflection")[0]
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


@needs("jq")
@needs_bubblewrap
@pytest.mark.parametrize(("promise", "draft"), [(DONE, "false"), ("Not yet", "true")])
def test_the_github_actions_recipe_keeps_the_work_of_any_run(project, promise, draft):
    workflow = (ROOT / "docs/unattended.md").read_text().split("```yaml\n")[1].split("```")[0]
    steps = {step.get("name"): step for step in yaml.safe_load(workflow)["jobs"]["ralph"]["steps"]}
    project.program("claude", f"touch new; {result(promise)}")
    project.program("gh", f'test "$1" = auth || {{ echo "$@"; cat; }} > {project.seen}/sent')
    project.sh("git clone -q --bare . ../hub; git remote add origin ../hub; git fetch -q origin")
    env = {"RUN": "ci-1", "RUNNER_TEMP": str(project.base), "RALPH_MAX_ITERATIONS": "1"}
    env["GITHUB_STEP_SUMMARY"] = str(project.seen / "summary")
    project.sh(steps["Run"]["run"], env=env, code=int(promise != DONE))
    for name in ("Save", "Push"):
        assert steps[name]["if"] == "always()"
        project.sh(steps[name]["run"], env=env)
    assert f"--draft={draft}" in project.prompt("sent") and "new (added)" in project.prompt("sent")
    project.sh("git -C ../hub cat-file -e ralph/ci-1:new")
    project.sh(
        "git clone -q ../hub ../copy; cd ../copy; git fetch ../ralph/*.bundle 'refs/*:refs/*'"
    )
    assert project.json("status", "--run", "ci-1", cwd=project.base / "copy")["rounds"] == 1


@needs("jq")
@pytest.mark.parametrize("recipe", ["ntfy", "Slack", "a pull request"])
def test_the_notifier_recipes_work_with_stand_ins_for_curl_and_gh(project, recipe):
    text = (ROOT / "docs/unattended.md").read_text()
    script = project.program("notify", text.split(f"```sh\n# {recipe}\n")[1].split("```")[0])
    for name in ("curl", "gh"):
        project.program(name, f"cat > {project.seen}/sent")
    project.sh("git init -q --bare ../hub; git remote add origin ../hub")
    project.run([f"touch new; {PROMISE}"], "--clean-slate", "--name", "job", "--notify", script)
    assert "done after 1 iteration" in project.prompt("sent").lower()

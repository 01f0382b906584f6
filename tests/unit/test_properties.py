"""Pure parts, on generated input. For a long search, add: --hypothesis-profile fuzz"""

import html
import json
import math
import re
import shlex
from contextlib import suppress
from functools import reduce
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ralph_git import units
from ralph_git.agents.guard import matching_pattern
from ralph_git.errors import RalphError
from ralph_git.gate import output
from ralph_git.history.files import RunFiles
from ralph_git.history.notes import format_note, parse_note
from ralph_git.history.trailers import commit_message, parse_trailers
from ralph_git.loop.prompt import build_prompt
from ralph_git.loop.reply import parse_reply
from ralph_git.loop.signals import add_signals
from ralph_git.memory import decisions
from ralph_git.memory.select import select_memory
from ralph_git.model import replay
from ralph_git.model.journal import Feedback, Round, Start
from ralph_git.model.session import Reply
from ralph_git.model.verdict import Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.templates import escape_markdown
from ralph_git.text import one_line, sanitize


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=8), max_size=40).map("".join)


TAGS = [
    f"<{end}{tag}>"
    for tag in ("summary", "decision", "blocked", "waivers", "promise")
    for end in ("", "/")
]
MESSAGES = made_of(*TAGS, "DONE", "\n", "`", "```", "> ", "\x1b[", "\ud800", "- ", "constraint:")
DECISIONS = made_of("\n- constraint: ", "\n- ruled out: ", "\n- next: ", "\nlifted: ", "word " * 40)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "b", "done", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["tasks", "title", "id", "passes", "dependsOn", "priority", "x"]), inner
        )
    ),
)
DELETIONS = st.builds(
    "{}{} {} x".format,
    st.sampled_from(["", "sudo ", "A=1 ", "timeout 5 ", "xargs "]),
    st.sampled_from(["rm", "/bin/rm", "\\rm", "'rm'"]),
    st.sampled_from(["-rf", "-fr", "-r -f", "-Rfv", "--force --recursive"]),
)
RUNNING = [
    lambda command: f"sh -c {shlex.quote(command)}",
    lambda command: f"eval {shlex.quote(command)}",
    "cd a && {}".format,
    "echo $( {} )".format,
    "if true; then {}; fi".format,
]
SHELL_NOISE = made_of(
    "rm ", "-rf ", "sh -c ", "'", '"', "$(", ")", " && ", "\\", "\n", "eval "
).map(
    lambda text: text.replace("\0", "")  # no command line can have one
)
LOG_NOISE = st.lists(
    st.sampled_from(["collected 7 items", "test_a FAILED", "line 12: 3 != 4", "", "ok 2 - b"])
).map("\n".join)
SUMMARIES = [
    "=== {failed} failed, {passed} passed in 1.20s ===",
    "FAILED (failures={failed}, skipped={passed})",
    "Tests:       {failed} failed, {passed} passed",
    "# pass {passed}\n# fail {failed}",
    "  {passed} passing (9ms)\n  {failed} failing",
    "test result: FAILED. {passed} passed; {failed} failed; 0 ignored",
    "{passed} examples, {failed} failures",
]


def run_with(replies, **settings):
    run = replay.from_start("job", Start(goal="g", settings=settings))
    for reflection, decision in replies:
        reply = Reply(reflection=reflection, decision=decision)
        run = replay.apply(run, Round(number=run.next_number, before="a", tree="b", reply=reply))
    return run


@given(st.lists(st.tuples(DECISIONS, DECISIONS), max_size=12), st.integers(0, 3000))
def test_the_memory_never_exceeds_its_limit(replies, limit):
    remembered = select_memory(run_with(replies, **{"context.maxContextChunk": limit}))
    assert len("\n".join([*remembered.lessons, *remembered.latest])) <= limit


@given(
    st.lists(st.tuples(DECISIONS, DECISIONS), max_size=5),
    st.lists(st.tuples(st.text("abc {}%\n", min_size=1), st.booleans()), max_size=30),
    st.integers(0, 500),
    st.booleans(),
)
def test_open_feedback_is_never_dropped(replies, items, limit, log):
    run = run_with(replies, **{"context.maxContextChunk": limit, "memory.enableDecisionLog": log})
    every = [
        Feedback(id=f"F{n}", text=f"<{text}>", resolved_by="a person" * resolved)
        for n, (text, resolved) in enumerate(items)
    ]
    text = build_prompt(run, TaskQueue(feedback=tuple(every)), RunFiles(Path("/none"), "job")).text
    for item in every:
        assert (f"{item.id}: {item.text}" in text) == (not item.resolved_by)


@given(MESSAGES)
def test_any_final_message_can_be_read_and_stored(message):
    reply = parse_reply(message, "DONE", ["a prompt"])
    assert "\n" not in reply.summary and len(reply.summary) <= 100
    assert not reply.promised or "<promise>" in sanitize(message)
    stored = format_note(reply.reflection, reply.decision).encode().decode()
    assert decisions.items(parse_note(stored)[1]) == decisions.items(reply.decision)


@given(DECISIONS, DECISIONS)
def test_similarity_is_from_0_to_1_and_empty_decisions_never_match(one, other):
    assert decisions.similarity(one, "") is None
    assert decisions.similarity(one, one) in (None, 1)
    assert 0 <= (decisions.similarity(one, other) or 0) <= 1


@given(made_of("Ralph-Run: x", "Ralph-Round: 9", "\n", "\n\n", "---"), st.integers(0, 10**6))
def test_no_text_can_forge_a_trailer(text, number):
    message = commit_message(f"s {one_line(text)}", {"Run": "job", "Round": number}, sanitize(text))
    assert parse_trailers(message) == ("job", number, None, "")


@given(made_of("- [ ] ", "- [x] ", "\n", "  ", "## ", "Optional", "```", "<!--", "-->", "> "))
def test_any_markdown_is_a_plan_or_refused_with_a_line(text):
    try:
        counts = count_items(tasks := parse_plan(text, "a.md"))
    except RalphError as error:
        assert error.first_line.startswith("a.md, line ")
    else:
        assert counts.open + counts.done + counts.optional == len(tasks) <= text.count("[")


@given(st.lists(st.sampled_from([*"*_`[]()<>!#|~$&;:-+=.1a\\ ", "&amp;", "<b>"])).map("".join))
def test_escaped_markdown_shows_the_text_and_no_markup(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    shown = html.escape(" ".join(text.split()), quote=False).replace('"', "&quot;")
    rendered = parser.render(f"- {escape_markdown(text)} (x)").replace("\u200b", "")
    rendered = re.sub("</?code>", "`", rendered)
    assert rendered == f"<ul>\n<li>{f'{shown} (x)'.lstrip()}</li>\n</ul>\n"


@given(JSON)
def test_any_json_is_a_plan_or_refused(value):
    with suppress(RalphError):
        counts = count_items(parse_plan(json.dumps(value), "a.json"))
        assert bool(counts.open) == (counts.next is not None)


def nested(innermost, wrappers):
    """Commands in which `innermost` is wrapped up to three times."""

    def wrap(command, chosen):
        return reduce(lambda text, wrapper: wrapper(text), chosen, command)

    return st.builds(wrap, innermost, st.lists(st.sampled_from(wrappers), max_size=3))


@given(nested(DELETIONS, RUNNING), SHELL_NOISE)
def test_a_dangerous_command_is_found_however_it_is_run(command, noise):
    assert matching_pattern(command, ["mkfs", "rm -rf"]) == "rm -rf"
    assert matching_pattern(f"{command}\n\necho {shlex.quote(noise)}", ["rm -rf"]) == "rm -rf"


@given(nested(DELETIONS, RUNNING), st.sampled_from(["echo", "grep", "git commit -m"]), SHELL_NOISE)
def test_a_command_that_is_only_quoted_is_not_dangerous(command, program, noise):
    assert matching_pattern(f"{program} {shlex.quote(noise + command)}", ["rm -rf"]) == ""


@given(SHELL_NOISE)
def test_a_broken_command_matches_only_a_program_that_it_names(command):
    assert matching_pattern(command.replace("m", "n"), ["rm -rf"]) == ""


@given(st.sampled_from(SUMMARIES), st.integers(1, 9999), st.integers(0, 9999), LOG_NOISE, LOG_NOISE)
def test_the_failing_count_is_read_from_any_runners_summary(line, failed, passed, above, below):
    summary = line.format(failed=failed, passed=passed)
    assert output.count_failures(f"{above}\n{summary}\n{below}") == failed
    assert output.count_failures(f"{above}\n{below}") is None


@given(LOG_NOISE, st.floats(-1e12, 1e12), st.sampled_from(["{:.3f}", "{:,.2f}", "{:.2f}ms"]))
def test_the_metric_is_the_last_number_printed(noise, value, form):
    printed = form.format(value)
    expected = float(printed.replace(",", "").removesuffix("ms"))
    assert output.last_number(f"{noise}\nresult: {printed}\n") == expected


@given(st.integers(0, 10**6), st.sampled_from([("", 1), ("k", 1000), (" M", 10**6)]))
def test_a_count_is_its_number_times_its_suffix(number, suffix):
    assert units.parse_count(f"{number}{suffix[0]}") == number * suffix[1]


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, seconds):
    expected = hours * 3600 + minutes * 60 + seconds
    assert units.parse_duration(f"{hours}h{minutes}m {seconds}S") == expected


@given(made_of("1", ".", ",", "e", "-", "k", "m", "s", " ", "9" * 400, "nan", ">="))
def test_any_text_is_a_finite_number_or_refused(text):
    for parse in (units.parse_count, units.parse_duration, output.last_number):
        with suppress(ValueError):
            assert math.isfinite(parse(text))


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=9), st.integers(1, 5000))
def test_slow_is_over_three_minutes_and_twice_the_median(earlier, seconds):
    run = run_with([])
    for took in earlier:
        run = replay.apply(run, Round(number=run.next_number, before="", tree="", seconds=took))
    round = Round(number=run.next_number, before="", tree="", seconds=seconds, verdict=Verdict(""))
    below_half = sum(took < seconds / 2 for took in earlier)
    if "slow" in add_signals(run, round).flags:
        assert seconds > 180 and below_half >= len(earlier) / 2
    else:
        assert seconds <= 180 or below_half <= len(earlier) / 2

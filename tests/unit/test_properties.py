"""Pure parts, on generated input. For a long search: scripts/test --hypothesis-profile fuzz"""

import json
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ralph_git import units
from ralph_git.agents.guard import matching_pattern
from ralph_git.errors import RalphError
from ralph_git.gate import results
from ralph_git.history.files import RunFiles
from ralph_git.history.notes import format_note, parse_note
from ralph_git.history.trailers import commit_message, parse_trailers
from ralph_git.loop.prompt import build_prompt
from ralph_git.loop.reply import parse_reply
from ralph_git.loop.signals import add_signals
from ralph_git.memory import decisions
from ralph_git.memory.select import select_memory
from ralph_git.model.journal import Feedback, Round, Start
from ralph_git.model.run import Run
from ralph_git.model.session import Reply
from ralph_git.model.verdict import Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.text import one_line, sanitize


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=8), max_size=40).map("".join)


TAGS = [
    f"<{end}{tag}>" for tag in ("summary", "decision", "blocked", "promise") for end in ("", "/")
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


def run_with(replies, **settings):
    run = Run.from_start("job", Start(goal="g", settings=settings))
    for reflection, decision in replies:
        reply = Reply(reflection=reflection, decision=decision)
        run = run.apply(Round(number=run.next_number, before="a", tree="b", reply=reply))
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
    text = build_prompt(run, run.open_feedback(every), RunFiles(Path("/none"), "job")).text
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
def test_similarity_is_a_share_and_empty_decisions_never_match(one, other):
    assert decisions.similarity(one, "") is None
    assert decisions.similarity(one, one) in (None, 1)
    assert 0 <= (decisions.similarity(one, other) or 0) <= 1


@given(made_of("Ralph-Run: x", "Ralph-Round: 9", "\n", "\n\n", "---"), st.integers(0, 10**6))
def test_no_text_can_forge_a_trailer(text, number):
    message = commit_message(f"s {one_line(text)}", {"Run": "job", "Round": number}, sanitize(text))
    assert parse_trailers(message) == ("job", number, None, "")


@given(made_of("- [ ] ", "- [x] ", "\n", "  ", "## ", "Optional", "```", "<!--", "-->", "> "))
def test_any_markdown_is_a_plan(text):
    counts = count_items(tasks := parse_plan(text, "a.md"))
    assert counts.open + counts.done + counts.optional == len(tasks) <= text.count("[")


@given(JSON)
def test_any_json_is_a_plan_or_refused(value):

    with suppress(RalphError):
        counts = count_items(parse_plan(json.dumps(value), "a.json"))
        assert bool(counts.open) == (counts.next is not None)


@given(made_of("rm ", "-rf ", "sh -c ", "'", '"', "$(", ")", " && ", "\\", "\n", "eval ", "sudo "))
def test_any_command_can_be_judged(command):
    assert matching_pattern(command, ["rm -rf"]) in ("", "rm -rf")
    assert matching_pattern(f"rm -rf x\n\n{command}", ["mkfs.none"]) == ""


@given(
    made_of("1", ".", ",", "e", "-", "k", "m", "s", " ", "9" * 400, "nan", ">=", " failed in 1s")
)
def test_any_number_is_read_or_refused(text):
    assert (results.failing_tests(text) or 0) >= 0
    for parse in (units.parse_count, units.parse_duration, results.last_number):
        with suppress(ValueError):
            assert abs(parse(text)) < float("inf")


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=9), st.integers(1, 5000))
def test_slow_is_over_three_minutes_and_twice_the_median(earlier, seconds):
    run = run_with([])
    for took in earlier:
        run = run.apply(Round(number=run.next_number, before="", tree="", seconds=took))
    round = Round(number=run.next_number, before="", tree="", seconds=seconds, verdict=Verdict(""))
    below_half = sum(took < seconds / 2 for took in earlier)
    if "slow" in add_signals(run, round).flags:
        assert seconds > 180 and below_half >= len(earlier) / 2
    else:
        assert seconds <= 180 or below_half <= len(earlier) / 2

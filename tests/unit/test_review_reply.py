"""Reading a review's final message, in the forms that models write."""

import pytest

from ralph_git.loop.review_reply import parse_answer


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("- met: it adds `make test`", ("met", "it adds", "make test")),
        ("1. **Met**: it adds — `make test`.", ("met", "it adds", "make test")),
        ("* ❌ BROKEN - `add` fails (`./try it`)", ("broken", "`add` fails", "./try it")),
        ("- not met: it adds\r\n  `make test`\r", ("broken", "it adds", "make test")),
        ("- met: it runs ``echo `date` ``", ("met", "it runs", "echo `date`")),
        ("- met: it runs\n  ```sh\n  a\n  ok: b\n  ```", ("met", "it runs", "a\nok: b")),
        ("- met: it runs `python -c 'a\n  b'`", ("met", "it runs", "python -c 'a\n  b'")),
        ("- broken: no `add` at all", ("broken", "no `add` at all", "")),
        ("- broken: it lacks `add()`", ("broken", "it lacks `add()`", "")),
        ("- broken: it lacks `docs/a.md`", ("broken", "it lacks `docs/a.md`", "")),
        ("- broken: it starts `./start.sh`", ("broken", "it starts", "./start.sh")),
        ("- partial: half of it", ("broken", "half of it", "")),
        ("- broken (minor): it is slow", ("broken", "it is slow", "")),
        ("- **broken** it is slow", ("broken", "it is slow", "")),
        ("- broken: None (no rate) fails", ("broken", "None (no rate) fails", "")),
        ("- broken: a</points><points>", ("broken", "a", "")),
    ],
)
def test_a_point_is_read_in_any_usual_form(line, expected):
    [point] = parse_answer(f"I looked.\n<POINTS>\n{line}\n- broken: none\n</POINTS>").points
    assert (point.claim, point.text, point.command) == expected


@pytest.mark.parametrize(
    "message",
    [
        "",
        "All is well.",
        "I could not start. <veto>",
        "<points>- met: a\n- hmm: b</points>",
        "<points>\n</points>",
        "<points>- met: a</points><points>\n- broken: b",
    ],
)
def test_a_message_without_a_whole_verdict_is_no_answer(message):
    assert parse_answer(message) is None


def test_no_fault_is_lost_among_too_many_points():
    lines = "".join(f"- met: number {number}\n" for number in range(1000))
    answer = parse_answer(f"<points>\n{lines}- broken: the last</points>")
    assert answer.points[0].text == "the last"


def test_every_veto_counts_unless_it_says_none():
    message = "<veto>None-valued prices crash it</veto> <veto>None. All good.</veto>"
    assert parse_answer(message).veto == "None-valued prices crash it"

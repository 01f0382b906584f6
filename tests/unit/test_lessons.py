"""The ids of constraints and ruled-out paths, and how much of each a prompt gets."""

from itertools import permutations

import pytest

from ralph_git.memory.lessons import current_lessons, lifted_texts
from ralph_git.memory.select import select_memory
from ralph_git.model import replay
from ralph_git.model.journal import Round, Start, Sync
from ralph_git.model.session import Reply

THREE = "- constraint: use tabs\n- ruled out: threads\n- constraint: keep the API"


def run_with(*decisions):
    run = replay.from_start("job", Start(goal="g", settings={}))
    for decision in decisions:
        reply = decision if isinstance(decision, Reply) else Reply(decision=decision)
        run = replay.apply(run, Round(number=run.next_number, before="a", tree="b", reply=reply))
    return run


def ids(run):
    return " ".join(lesson.id for lesson in current_lessons(run))


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("- lifted: C1", "C2 C3"),
        ("- **Lifted:** `c2`.", "C1 C3"),
        ("- lifted C1, C2 and C3", ""),
        ("- lifted: C1 (replaced by C3)", "C2 C3"),
        ("- lifted: C3 constraint: keep the API (round 1)", "C1 C2"),
        ("- lifted: C1 (C2 still holds)", "C2 C3"),
        ("- lifted: use tabs", "C2 C3"),
        ("- lifted: C30", "C1 C2 C3"),
        ("- C1 constraint: use tabs (round 1)\n- constraint: [C3] keep the API", "C1 C2 C3"),
        ("- lifted: C1\n- constraint: use spaces", "C2 C3 C4"),
    ],
)
def test_a_lesson_is_lifted_by_its_id_or_its_words(line, left):
    assert ids(run_with(THREE, line)) == left


def test_an_id_is_never_given_again():
    run = replay.apply(run_with(THREE, "- constraint: later"), Sync(dropped=(1,)))
    assert ids(run) == "C2 C4"


def test_a_lift_is_undone_with_its_round():
    assert ids(replay.apply(run_with(THREE, "- lifted: C1"), Sync(dropped=(2,)))) == "C1 C2 C3"


def test_the_lessons_of_one_state_do_not_depend_on_which_was_read_before():
    first = run_with(THREE)
    lift = Round(number=2, before="a", tree="b", reply=Reply(decision="- lifted: C1"))
    second = replay.apply(first, lift)
    expected = [
        (first, "C1 C2 C3"),
        (second, "C2 C3"),
        (replay.apply(second, Sync(dropped=(1,))), "C2"),
        (replay.with_inherited(first, run_with("- constraint: old").rounds), "C1 C2 C3 C4"),
        (
            replay.apply(
                first, Start(goal="g", settings={}, lessons="- constraint: x\n- constraint: y")
            ),
            "C1 C2 C3 C4 C5",
        ),
    ]
    for order in permutations(expected, 2):
        assert [ids(run) for run, _ in order] == [left for _, left in order]


def test_a_lift_keeps_its_meaning_when_an_earlier_note_is_edited():
    lift = Reply(decision="- lifted: C1", lifted=lifted_texts(run_with(THREE), "- lifted: C1"))
    lessons = current_lessons(run_with(f"- constraint: mine\n{THREE}", lift))
    assert [lesson.item.text for lesson in lessons] == ["mine", "threads", "keep the API"]


def test_a_lesson_is_cut_only_when_the_memory_is_full_and_then_no_more_than_needed():
    essay = "- constraint: " + "word " * 1000 + "END"
    assert select_memory(run_with(essay)).lessons[0].endswith("END (round 1)")
    full = select_memory(run_with(essay, essay.replace("word", "term"), THREE))
    assert len(full.lessons) == 5 and 5990 < len("\n".join(full.lessons + full.latest)) <= 6000
    assert [line.endswith(("END (round 1)", "END (round 2)")) for line in full.left_out] == [1, 1]

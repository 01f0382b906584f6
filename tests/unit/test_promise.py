"""Telling a promise from a sentence that withholds one."""

import pytest

from ralph_git.loop.promise import has_promise

TAG = "<promise>DONE</promise>"


@pytest.mark.parametrize(
    "before",
    [
        "The export is missing, so I am not writing ",
        "I can't honestly say ",
        "It is too early for ",
        "Once the export works, the next round can write ",
        "Two tests fail, so no ",
        "I am withholding **",
        "I will not write this yet:\n\n",
        "导出还没完成，所以不输出 ",
    ],
)
def test_a_tag_that_its_sentence_withholds_is_no_promise(before):
    assert not has_promise(before + TAG, "DONE")


@pytest.mark.parametrize(
    "before",
    [
        "All done, so: ",
        "All 12 tasks are done, with no failures: ",
        "Export works when the list is empty, all done ",
        "No test fails any more: ",
        "It did not work at first. Now it does. ",
        "- the parser does not crash\n",
        "<summary>Do not crash if empty</summary> ",
        f"Earlier I could not write {TAG}\nNow all passes.\n",
    ],
)
def test_a_negation_elsewhere_leaves_the_promise(before):
    assert has_promise(before + TAG, "DONE")

"""What shows a change: tests that were fixed, and new ones that fail without it."""

import pytest
from harness import PROMISE
from runner_projects import RUNNERS

PRICE = "def total(a, b):\n    return a + b\n"
TEST = "from price import total\n\n\ndef test_sum():\n    assert total(2, 3) == 5\n"
OPTION = "printf 'def total(a, b, off=0):\\n    return a + b - off\\n' > price.py"
NEEDS_IT = "printf 'def test_off():\\n    assert total(2, 3, off=1) == 4\\n' >> test_price.py"
NEEDS_NOTHING = "printf 'def test_zero():\\n    assert total(0, 0) == 0\\n' >> test_price.py"
MODULE = (
    "echo 'RATE = 2' > tax.py; "
    "printf 'from tax import RATE\\ndef test_rate():\\n    assert RATE == 2\\n' > test_tax.py"
)
NOTHING = "No test shows the change"
NEW = "New or changed, and failing without the change: "


@pytest.mark.parametrize(
    ("work", "says"),
    [
        (OPTION, NOTHING),
        (f"{OPTION}; {NEEDS_NOTHING}", NOTHING),
        (f"{OPTION}; {NEEDS_NOTHING}; {NEEDS_IT}", f"{NEW}test_price.py::test_off\n"),
        (f"{MODULE}; {NEEDS_NOTHING}", f"{NEW}test_tax.py::test_rate\n"),
    ],
    ids=["no test", "an idle test", "a new test", "a new module"],
)
def test_found_checks_verify_only_with_a_test_that_needs_the_change(empty, work, says):
    empty.commit({"PROMPT.md": "Add a discount.\n", "price.py": PRICE, "test_price.py": TEST})
    assert says in empty.run([f"{work}; {PROMISE}"]).stdout
    assert empty.json("status")["verified"] == (says != NOTHING)


def test_the_ending_names_the_fixed_tests_and_who_wrote_the_others(calc):
    fix = "sed -i 's/a - b + 1/a + b/' calc.py"
    add = "printf 'def test_more():\\n    assert add(1, 5) == 6\\n' >> tests/test_calc.py"
    text = calc.run([f"{fix}; {add}; {PROMISE}"], "--verify", "python -m pytest").stdout
    assert "Failed at the start, and passing now: tests/test_calc.py::test_add\n" in text
    assert "not tried without the change: tests/test_calc.py::test_more\n" in text
    assert "The agent wrote 1 of the 3 passing tests." in text
    assert "There was no review (--review turns it on)." in text


def test_a_test_inside_a_rust_file_is_tried_on_the_old_code(empty):
    RUNNERS["cargo"].link_programs(empty)
    manifest = '[package]\nname = "price"\nversion = "0.1.0"\n'
    code = "pub fn one() -> i32 {\n    1\n}\n\n"
    code += "#[test]\nfn is_positive() {\n    assert!(one() > 0);\n}\n"
    files = {"Cargo.toml": manifest, "src/lib.rs": code, ".gitignore": "target\nCargo.lock\n"}
    empty.commit({"PROMPT.md": "Return two.\n", **files})
    test = (
        "printf '\\n#[test]\\nfn is_even() {\\n    assert_eq!(one() %% 2, 0);\\n}\\n' >> src/lib.rs"
    )
    text = empty.run([f"sed -i 's/^    1$/    2/' src/lib.rs; {test}; {PROMISE}"]).stdout
    [line] = (line for line in text.splitlines() if NEW in line)
    assert line.endswith("is_even")
    assert "is_positive" not in line

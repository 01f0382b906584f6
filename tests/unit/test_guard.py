"""Which commands count as dangerous."""

import json
import shlex
import subprocess

import pytest

from ralph_git.agents.guard import hook_command, matching_pattern


@pytest.mark.parametrize(
    ("command", "is_dangerous"),
    [
        *(
            (command, True)
            for command in (
                *("rm -fr x", "rm -r -f x", "/bin/rm x -Rfv", "rm --recursive --force x"),
                *("sh -c 'rm -rf x'", "bash -lc \"a; sh -c 'rm -rf x'\"", "a && rm -rf b"),
                *("echo $(rm -rf x)", "sudo -u me rm -rf x", "ls | xargs rm -rf", "\\rm '-rf' x"),
                *("find . -exec rm -rf {} +", "A=1 git -C x push -f origin", "eval 'rm -rf x'"),
                "for d in a; do rm -rf $d; done",
                *("bash <<EOF\nrm -rf x\nEOF", "sudo sh <<< 'rm -rf x'"),
            )
        ),
        *(
            (command, False)
            for command in (
                *('echo "rm -rf"', "echo rm -rf", "rm -r x", "rm -f -- -r", "# rm -rf x"),
                *("git push --force-with-lease", "git add --force x", "cat <<E\nrm -rf x\nE"),
            )
        ),
    ],
)
def test_dangerous_commands_are_matched_on_the_parsed_command(command, is_dangerous):
    assert bool(matching_pattern(command, ["rm -rf", "git push --force"])) == is_dangerous


def test_a_command_that_is_nested_too_deeply_counts_as_dangerous():
    command = "true"
    for _ in range(10):
        command = f"eval {shlex.quote(command)}"
    assert matching_pattern(command, ["rm -rf"])


@pytest.mark.parametrize(
    ("given", "status", "reason"),
    [
        (json.dumps({"tool_input": {"command": "ls"}}), 0, ""),
        (json.dumps({"tool_input": {"command": "rm -rf x"}}), 2, "refused this command: rm -rf x"),
        (json.dumps({"tool_input": {"command": ["sh", "-c", "rm -rf x"]}}), 2, "matches `rm -rf`"),
        (json.dumps({"input": {"command": "ls"}}), 2, "could not check"),
        ("not JSON", 2, "could not check"),
    ],
)
def test_the_hook_fails_closed_and_needs_no_log(tmp_path, given, status, reason):
    hook = hook_command(tmp_path / "missing", ["rm -rf"])
    done = subprocess.run(hook, shell=True, input=given, capture_output=True, text=True)
    assert done.returncode == status and reason in done.stderr


def test_no_code_point_crashes_the_command_parser():
    for point in range(0x10000, 0x110000, 0x1003):
        assert matching_pattern(f"rm -rf x\necho {{{chr(point)}", ["rm -rf"])

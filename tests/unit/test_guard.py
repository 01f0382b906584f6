"""Which commands count as dangerous."""

import pytest

from ralph_git.agents.guard import matching_pattern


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


def test_no_code_point_crashes_the_command_parser():
    for point in range(0x10000, 0x110000, 0x1003):
        assert matching_pattern(f"rm -rf x\necho {{{chr(point)}", ["rm -rf"])

"""Finding the processes that a run started."""

import subprocess

import pytest

from ralph_git.sandbox.reaper import find_marked


@pytest.mark.parametrize("variables", [{"MARK": "1"}, {}])
def test_a_marker_is_seen_also_in_the_middle_of_an_exec(variables):
    for _ in range(50):
        with subprocess.Popen(["/usr/bin/env", "sleep", "60"], env=variables) as process:
            found = [len(find_marked("MARK", [process.pid])) for _ in range(10)]
            process.kill()
        assert found == [len(variables)] * 10

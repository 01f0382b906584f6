"""What ralph.sh runs: `ralph`, with `run` as the default command."""

import sys

from ralph_git.cli import ALL_COMMANDS, main, nearest_command

first = sys.argv[1] if len(sys.argv) > 1 else ""
# A mistyped command must not become the goal of a run.
is_command = first in (*ALL_COMMANDS, "-h", "--help", "--version") or (
    " " not in first and not first.startswith("-") and nearest_command(first)
)
main(sys.argv[1:] if is_command else ["run", *sys.argv[1:]])

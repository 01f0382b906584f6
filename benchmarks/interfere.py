"""The long run of tests/system/test_interference.py. It needs the packages of scripts/test.

.venv/bin/python benchmarks/interfere.py [TRIALS] [SEED] [COMMAND]
"""

import multiprocessing
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

sys.path[0] = str(Path(__file__).parent.parent / "tests")

from interference import COMMANDS, run_trial, steps, trials  # noqa: E402


def attempt(trial):
    try:
        return trial, run_trial(*trial)
    except AssertionError as error:
        print(f"FAILED {error}", flush=True)
        return trial, None


def main(count=1000, seed=1, command=None):
    wanted = (trial for trial in trials(int(seed)) if command in (None, trial[0]))
    chosen, actions, failed = list(islice(wanted, int(count))), Counter(), 0
    with multiprocessing.get_context("spawn").Pool(os.cpu_count() + 1) as pool:
        for _, done in pool.imap_unordered(attempt, chosen):
            actions.update(done or ())
            failed += done is None
    covered = {(command, plan[0][0]) for command, plan in chosen}
    print(
        f"{len(chosen)} trials, {failed} failed; {actions.total()} interferences: {dict(actions)}"
    )
    print(f"at {len(covered)} of {sum(map(steps, [command] if command else COMMANDS))} steps")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

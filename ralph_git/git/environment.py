"""The environment for git, and for any program that may run git."""

import os

# Git sets these for hooks, so ralph inherits them when a hook starts it.
_LOCATING_VARIABLES = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE"),
    "GIT_QUARANTINE_PATH",
}


def clean_environment() -> dict[str, str]:
    """Return this process's variables, without those that point git at another repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING_VARIABLES}

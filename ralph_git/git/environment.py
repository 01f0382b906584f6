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


def with_config(environment: dict[str, str], config: dict[str, str]) -> dict[str, str]:
    """Add git config to an environment, after any that it has."""
    first, added = int(environment.get("GIT_CONFIG_COUNT") or 0), dict[str, str]()
    for number, (key, value) in enumerate(config.items(), first):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        added["GIT_CONFIG_COUNT"] = str(number + 1)
    return environment | added

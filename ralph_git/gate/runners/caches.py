"""Keeping a runner from replaying an earlier pass. Its cache misses what a test's child reads."""

from collections.abc import Mapping

from ralph_git.gate.runners import go

_SWITCHES = {"TURBO_FORCE": "true", "NX_SKIP_NX_CACHE": "true", "WIREIT_CACHE": "none"}


def variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that turn result caches off, with the user's own options."""
    go_flags = environment.get("GOFLAGS") or go.configured_flags(environment)
    gradle_options = environment.get("GRADLE_OPTS", "")
    return _SWITCHES | {
        "GOFLAGS": f"-count=1 {go_flags}".strip(),
        "GRADLE_OPTS": f"{gradle_options} -Dorg.gradle.caching=false".strip(),
    }

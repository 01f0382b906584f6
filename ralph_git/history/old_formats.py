"""Reading what earlier releases stored in another shape."""

from msgspec import structs

from ralph_git.model.journal import BranchCheck, Round, RunEntry

_STRICT = "doubts, with --strict"


def upgraded(entry: RunEntry) -> RunEntry:
    """With --strict, a check of this name stood for the doubts, which now hold a run themselves."""
    if not isinstance(entry, Round | BranchCheck) or not entry.verdict:
        return entry
    checks = tuple(check for check in entry.verdict.checks if check.name != _STRICT)
    if len(checks) == len(entry.verdict.checks):
        return entry
    doubts = tuple(structs.replace(doubt, holds=True) for doubt in entry.verdict.doubts)
    verdict = structs.replace(entry.verdict, checks=checks, doubts=doubts)
    return structs.replace(entry, verdict=verdict)

"""Matching paths against the patterns of --protect, --copy, --test-files and the like."""

from collections.abc import Callable, Iterable
from functools import cache

from ralph_git.text import relative_to


@cache
def glob_matcher(globs: Iterable[str], directory: str) -> Callable[[str], bool]:
    """Return a test for paths, which reads the patterns like a .gitignore in that directory."""
    if not globs:
        return lambda _: False
    import pathspec

    # Its default backend, RE2, fails on a name that is not UTF-8.
    spec = pathspec.GitIgnoreSpec.from_lines(
        (glob.removeprefix("./") for glob in globs), backend="simple"
    )
    return lambda path: spec.match_file(relative_to(path, directory))

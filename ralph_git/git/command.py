"""Running the git command."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.environment import clean_environment
from ralph_git.text import sanitize

BIG_FILE_BYTES = 20_000_000

_UNATTENDED = (
    *("-c", "core.hooksPath=/dev/null"),  # a hook may fail or prompt
    *("-c", "core.fsmonitor=false"),  # names a program, and a nested repository can set it
    *("-c", "core.safecrlf=false"),  # would refuse to stage a file
    *("-c", "submodule.recurse=false"),
    *("-c", f"core.bigFileThreshold={BIG_FILE_BYTES}"),  # larger files are streamed
    *("-c", "core.packedGitWindowSize=16m", "-c", "core.packedGitLimit=64m"),
    "--literal-pathspecs",
)


def git(
    directory: Path,
    *arguments: str,
    input: bytes = b"",
    env: dict[str, str] | None = None,
    timeout: float | None = None,
    with_hooks: bool = False,
) -> bytes:
    try:
        process = subprocess.run(
            ("git", *(() if with_hooks else _UNATTENDED), *arguments),
            cwd=directory,
            input=input,
            env=clean_environment() | (env or {}),
            capture_output=True,
            timeout=timeout,
            start_new_session=True,  # Ctrl-C must not cut a write short
        )
    except FileNotFoundError as error:
        if error.filename != "git":  # the directory is gone
            raise
        raise RalphError("git was not found.", "ralph needs git 2.34+.") from None
    except subprocess.TimeoutExpired:
        raise StorageError(f"git {arguments[0]} timed out.") from None
    if process.returncode:
        raise _error(arguments, process.stderr)
    return process.stdout


def git_text(directory: Path, *arguments: str) -> str:
    return os.fsdecode(git(directory, *arguments)).removesuffix("\n")


def git_interactively(directory: Path, *arguments: str) -> str:
    """Run git with the user's hooks and terminal: a push may need LFS's hook or a password."""
    process = subprocess.run(
        ("git", *arguments), cwd=directory, env=clean_environment(), capture_output=True
    )
    if process.returncode:
        raise _error(arguments, process.stderr)
    return os.fsdecode(process.stdout)


def _error(arguments: tuple[str, ...], stderr: bytes) -> StorageError:
    command = next(word for word in arguments if word[0] != "-" and "=" not in word)
    return StorageError(sanitize(f"git {command}: {os.fsdecode(stderr).strip()}"))


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))

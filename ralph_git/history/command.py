"""The one door to the git command."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ralph_git.errors import Refusal, StorageError
from ralph_git.text import plain

_UNATTENDED = (
    *("-c", "core.hooksPath=/dev/null"),  # a hook may fail or prompt
    *("-c", "core.fsmonitor=false"),  # names a program, and a nested repository can set it
    *("-c", "core.safecrlf=false"),  # would refuse to stage a file
    *("-c", "submodule.recurse=false"),
    "--literal-pathspecs",
)


def git(
    directory: Path,
    *arguments: str,
    input: bytes = b"",
    env: dict[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    try:
        done = subprocess.run(
            ("git", *_UNATTENDED, *arguments),
            cwd=directory,
            input=input,
            env=os.environ | env if env else None,
            capture_output=True,
            timeout=timeout,
            start_new_session=True,  # Ctrl-C must not cut a write short
        )
    except FileNotFoundError as error:
        raise Refusal(f"{error.filename} was not found.", "ralph needs git 2.34+.") from None
    except subprocess.TimeoutExpired:
        raise StorageError(f"git {arguments[0]} gave no answer.") from None
    if done.returncode:
        raise _failure(arguments, done.stderr)
    return done.stdout


def git_for_a_person(directory: Path, *arguments: str) -> None:
    """With the user's hooks and terminal: a push may need LFS's hook, or a password."""
    done = subprocess.run(("git", *arguments), cwd=directory, capture_output=True)
    if done.returncode:
        raise _failure(arguments, done.stderr)


def _failure(arguments: tuple[str, ...], said: bytes) -> StorageError:
    command = next(word for word in arguments if word[0] != "-" and "=" not in word)
    return StorageError(plain(f"git {command}: {os.fsdecode(said).strip()}"))


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))

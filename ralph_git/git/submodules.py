"""The submodules of a private work tree. Each is a whole clone, which works at any path."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import disk
from ralph_git.git.command import git, git_text, split_paths

_CLONE_TIMEOUT = 600.0  # seconds


def listed(directory: Path) -> dict[str, str]:
    """Return the path of each entry of .gitmodules, by its name."""
    if not (directory / ".gitmodules").exists():
        return {}
    with suppress(StorageError):
        query = ("--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
        entries = (entry.partition("\n") for entry in split_paths(git(directory, "config", *query)))
        return {key[len("submodule.") : -len(".path")]: path for key, _, path in entries}
    return {}


def wanted(directory: Path) -> dict[str, str]:
    """Return the commit that the index has for each submodule, by its path."""
    if not (paths := set(listed(directory).values())):
        return {}
    entries = (line.split("\t", 1) for line in split_paths(git(directory, "ls-files", "-sz")))
    links = ((fields.split(), path) for fields, path in entries if path in paths)
    return {path: fields[1] for fields, path in links if fields[0] == "160000"}


def clone(directory: Path, checkout: Path, path: str, commit: str) -> Iterator[str]:
    """Clone a submodule and those inside it, and yield an error for each that fails.

    It comes from the person's checkout, or else from the address that they have for it. An agent
    may have edited the one in `directory`.
    """
    target, own = directory / path, checkout / path
    if disk.has_link_above(directory, path):
        return
    sources = [str(own)] if (own / ".git").exists() else []
    names = (name for name, each in listed(checkout).items() if each == path)
    sources += filter(None, (_url(checkout, name) for name in names))
    error = "your checkout has no address for it"
    for source in sources:
        if not (error := _clone_from(source, target, commit)):
            for inner in wanted(target).items():
                yield from clone(target, own if (own / ".git").exists() else target, *inner)
            return
    yield f"the submodule {path} is missing: {error}"


def frozen_config(checkout: Path) -> dict[str, str]:
    """Return the git config with which `git submodule update --init` writes nothing."""
    config = {}
    for name in listed(checkout):
        config[f"submodule.{name}.update"] = "none"
        config[f"submodule.{name}.url"] = _url(checkout, name)
    return config


def _clone_from(source: str, target: Path, commit: str) -> str:
    disk.remove(target)
    target.mkdir(parents=True)
    try:
        options = ("--quiet", "--no-checkout", "--no-hardlinks")  # a write would go through those
        git(target, "clone", *options, "--", source, ".", timeout=_CLONE_TIMEOUT)
        git(target, "checkout", "--quiet", "--detach", commit)
    except StorageError as error:
        disk.remove(target / ".git")
        return str(error)
    return ""


def _url(checkout: Path, name: str) -> str:
    """Return a submodule's address. One that starts with ../ is relative to that of origin."""

    def config(key: str, *options: str) -> str:
        return git_text(checkout, "config", *options, "--default", "", "--get", key)

    key = f"submodule.{name}.url"
    url = config(key) or config(key, "--file", ".gitmodules")
    if not url.startswith(("./", "../")):
        return url
    base = (config("remote.origin.url") or str(checkout)).rstrip("/") + "/"
    for step in (step for step in url.split("/") if step != "."):
        base = re.sub(r"[^/:]*/$", "", base) if step == ".." else f"{base}{step}/"
    return base.rstrip("/")

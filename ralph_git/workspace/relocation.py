"""Keeping a private work tree's programs from using the checkout's code in place of its own.

Without a mount, that takes new paths in whatever names the checkout. With one, the danger is in
what is shared by path: a build directory, or a daemon that sees the real checkout.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ralph_git.git import disk
from ralph_git.sandbox.policy import Policy, env_directory
from ralph_git.sandbox.probe import probe
from ralph_git.sandbox.process import Shell
from ralph_git.workspace.dependencies import is_dependency

_MAX_TEXT = 1_000_000  # bytes
# The files of installed dependencies that can name the project's directory. Poetry writes full
# paths into a RECORD, and an uninstall deletes what that lists.
_NAMES_PROJECT = re.compile(
    r"/\.?bin/[^/]+$|\.(pth|egg-link|d)$|/(__editable__|_editable)[^/]*\.py$"
    r"|/(RECORD|direct_url\.json|pyvenv\.cfg|\.modules\.yaml|\.pnpm-workspace-state[^/]*)$"
)
_PRINT_SYS_PATH = "import sys; print(*sys.path, sep=chr(10))"
_PYTHONS = 'python3 "$(dirname "$(command -v pytest)")/python3"'


def relocate(checkout: Path, top: Path, root: str) -> None:
    """Point a copy's links and texts at the tree. An editable install would import the checkout."""
    is_installed = is_dependency(top, root)
    for path, status in disk.walk(top, root):
        if stat.S_ISLNK(status.st_mode):
            _relocate_link(checkout, top, path)
        elif not is_installed or _NAMES_PROJECT.search(path):
            _relocate_text(checkout, top, top / path, status)


def rename_environment(copy: Path, old: Path, new: Path) -> None:
    """Have the programs and records in the copy of a virtual environment name its new place."""
    for file in (*copy.glob("bin/*"), *copy.glob("lib/*/site-packages/*.dist-info/RECORD")):
        _relocate_text(old, new, file, file.lstat())


def moved_variables(environment: Mapping[str, str], checkout: Path, top: Path) -> dict[str, str]:
    """Return the environment with the tree in place of the checkout, as for an activated .venv."""
    moved = {name: replaced(checkout, top, value) for name, value in environment.items()}
    moved |= {name: environment[name] for name in ("HOME", "XDG_STATE_HOME") if name in environment}
    if moved.get("PATH") != environment.get("PATH"):  # a clean slate may lack the person's tools
        entries = f"{moved['PATH']}{os.pathsep}{environment['PATH']}".split(os.pathsep)
        moved["PATH"] = os.pathsep.join(dict.fromkeys(entries))
    return moved


def unshared_variables(environment: Mapping[str, str], top: Path, caches: Path) -> dict[str, str]:
    """Return the variables that keep builds apart from the person's. `top` is the tree's own."""
    options = f"{environment.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false"
    variables = {"GRADLE_OPTS": options.strip()}
    config = _cargo_config(top)
    if "sccache" in environment.get("RUSTC_WRAPPER", config):
        variables["RUSTC_WRAPPER"] = ""
    for key, name in (("target-dir", "CARGO_TARGET_DIR"), ("build-dir", "CARGO_BUILD_BUILD_DIR")):
        configured = re.search(rf"""{key}\s*=\s*["'](.*)["']""", config)
        other_name = "CARGO_BUILD_" + key.upper().replace("-", "_")
        place = (
            environment.get(name) or environment.get(other_name) or (configured and configured[1])
        )
        if place and not Path(os.path.normpath(top / place)).is_relative_to(top):
            variables[name] = str(caches / key)
    return variables


def editable_sources(shell: Shell, checkout: Path) -> list[Path]:
    """List the checkout's directories that a Python outside of it imports from, from its top."""
    script = f"for python in {_PYTHONS}; do \"$python\" -c '{_PRINT_SYS_PATH}' 2> /dev/null; done"
    entries = map(Path, dict.fromkeys(probe(shell, ["sh", "-c", script], Policy())[1].splitlines()))
    found = (source for entry in entries for source in _sources_of(entry))
    inside = (source for source in found if source.is_relative_to(checkout))
    return list(dict.fromkeys(source.relative_to(checkout) for source in inside))


def _sources_of(entry: Path) -> Iterator[Path]:
    if not re.search(r"/lib(64)?/python", str(entry)):
        yield entry
        return
    for finder in entry.glob("__editable__*finder.py"):  # setuptools' way with a flat layout
        mapping = re.search(r"(?m)^MAPPING.*", finder.read_text("utf-8", "replace"))
        packages = re.findall(r": '(/[^']+)'", mapping[0] if mapping else "")
        yield from (Path(package).parent for package in packages)


def _cargo_config(top: Path) -> str:
    """Return the settings of cargo that apply to more than one project."""
    texts = []
    for folder in (env_directory("CARGO_HOME", ".cargo"), *(up / ".cargo" for up in top.parents)):
        for name in ("config.toml", "config"):
            with suppress(OSError):
                text = (folder / name).read_text("utf-8", "replace")
                # A relative path starts beside the .cargo directory.
                texts.append(re.sub(r"""(-dir\s*=\s*["'])(?!/)""", r"\1/", text))
    return re.sub(r"(?m)^\s*#.*", "", "\n".join(texts))


def _relocate_link(checkout: Path, top: Path, path: str) -> None:
    link, target = top / path, (top / path).readlink()
    meant = Path(os.path.normpath((checkout / path).parent / target))
    if meant.is_relative_to(checkout):
        meant = top / meant.relative_to(checkout)
    if Path(os.path.normpath(link.parent / target)) != meant:
        with suppress(PermissionError):
            link.unlink()
            link.symlink_to(meant)


def _relocate_text(checkout: Path, top: Path, file: Path, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_TEXT:
        return
    with suppress(PermissionError):
        data = file.read_bytes()
        if bytes(checkout) in data and b"\0" not in data:
            file.write_bytes(os.fsencode(replaced(checkout, top, os.fsdecode(data))))
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def replaced(checkout: Path, top: Path, text: str) -> str:
    """Return a text with the tree's path for the checkout's. Git's and the loop's files stay."""
    if str(checkout) not in text:
        return text
    # Not in the middle of a longer path, but after an option such as -I.
    before, after = r"(?:(?<![\w.])|(?<=-[IL]))", r"(?![\w-]|\.\w|/\.(?:ralph|git)/)"
    pattern = before + re.escape(str(checkout)) + after
    return re.sub(pattern, lambda _: str(top), text)

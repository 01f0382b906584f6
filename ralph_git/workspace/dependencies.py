"""Where package managers install, and which files tell them what to install."""

import json
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini")
# Each with the manifests of which one must stand beside it.
_FOLDERS = {
    **dict.fromkeys((".yarn", ".pnp.cjs", ".pnp.loader.mjs"), ("package.json",)),
    **dict.fromkeys((".tox", ".nox", ".pixi"), (*_PYTHON, "pixi.toml")),
    ".gradle": ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    "vendor": ("composer.json", "go.mod", "Gemfile", "Cargo.toml"),
    "target": ("Cargo.toml",),  # cargo builds the dependencies there
    ".bundle": ("Gemfile",),
    "deps": ("mix.exs",),
    "Pods": ("Podfile",),
    ".dart_tool": ("pubspec.yaml",),
    ".terraform": (".terraform.lock.hcl",),
}
_MANIFESTS = {"pnpm-workspace.yaml", "go.work"}.union(*_FOLDERS.values())
_LOCK_FILE = re.compile(
    r"(\.lockb?|[.-]lock\.(json|ya?ml|hcl|toml)|npm-shrinkwrap\.json|go\.sum)$"
    r"|(^|[/_-])(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$"
)
_LOCAL_PACKAGE = re.compile(r"(?:@file:|\{directory: )([\w./@+-]+)")


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _MANIFESTS or bool(_LOCK_FILE.search(path))


def is_generated_lock(path: str) -> bool:
    return bool(_LOCK_FILE.search(path)) and not path.endswith((".txt", ".in"))


def read_manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        manifest = json.loads((folder / "package.json").read_bytes())
        return manifest if isinstance(manifest, dict) else {}
    return {}


def script(manifest: dict[str, Any], name: str) -> str:
    scripts = manifest.get("scripts")
    return str(scripts.get(name, "")) if isinstance(scripts, dict) else ""


def copied_packages(top: Path, directory: str) -> tuple[str, ...]:
    """List the project's own folders that pnpm or Yarn installs as copies, each with a slash."""
    found = []
    for folder in {"", directory}:
        for name in ("pnpm-lock.yaml", "yarn.lock"):
            with suppress(OSError):
                paths = _LOCAL_PACKAGE.findall((top / folder / name).read_text("utf-8", "replace"))
                found += [posixpath.normpath(posixpath.join(folder, path)) for path in paths]
    return tuple(f"{path}/" for path in found)


def is_dependency(top: Path, path: str) -> bool:
    """Return whether an untracked path holds what a package manager has installed."""
    directory, name = posixpath.split(path)
    if name in ("node_modules", ".venv") or name.endswith(".egg-info"):
        return True
    manifests = (f"{top}/{directory}/{manifest}" for manifest in _FOLDERS.get(name, ()))
    return any(map(os.path.exists, manifests)) or is_python_environment(top, path)


def is_python_environment(top: Path, path: str) -> bool:
    markers = (f"{top}/{path}/{name}" for name in ("pyvenv.cfg", "conda-meta"))
    return any(map(os.path.exists, markers))

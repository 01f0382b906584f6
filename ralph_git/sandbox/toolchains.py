"""What package and version managers need in the sandbox. Keep docs/sandbox.md in step."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ralph_git.sandbox import mounts
from ralph_git.sandbox.mounts import create_if_missing
from ralph_git.sandbox.policy import env_directory

# Relative to HOME. A nested cache is created only if its tool's directory exists.
_CACHES = (
    *(".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository"),
    *(".gradle/caches", ".gradle/wrapper", ".gradle/native", ".gradle/daemon", ".gradle/.tmp"),
    *(".yarn/berry", ".bun/install/cache", ".bundle/cache"),
)
_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache"),
    *("pnpm_config_store_dir", "GOMODCACHE", "GOCACHE"),
)


def options(top: Path, may_write: bool) -> list[str]:
    """Return bubblewrap's options for the caches."""
    if not may_write:
        return []
    of_uv = list(_uv_directories())
    entries = (entry for place in of_uv for entry in place.glob("[!.]*"))
    installed = (entry for entry in entries if not entry.is_symlink())
    return [
        *mounts.writable([*_caches(), *of_uv]),
        # The user runs these later, outside the sandbox. The first holds git hooks.
        *mounts.read_only([Path.home() / ".cache/pre-commit", *installed]),
        *_pnpm_options(top),
    ]


def shared_directories() -> list[Path]:
    """Return the outermost of the directories that every sandbox can write to."""
    every = (*_caches(), *_uv_directories(), _pnpm_store())
    found = {mounts.real(path) for path in every if path.is_dir()}
    return sorted(path for path in found if not mounts.is_below(path, found - {path}))


def links_on_path(hidden: Sequence[Path]) -> Iterator[str]:
    """Bring back the entries of PATH that are in a hidden directory, as fnm's is."""
    entries = dict.fromkeys(map(Path, os.environ.get("PATH", "").split(os.pathsep)))
    for entry in entries:
        if entry in hidden or not (mounts.is_below(entry, hidden) and mounts.exists(entry)):
            continue
        if mounts.is_below(target := mounts.real(entry), hidden):
            yield from mounts.read_only([target])
        if target != entry:  # no mount, since its programs may be relative links
            yield from ("--symlink", str(target), str(entry))


def _caches() -> Iterator[Path]:
    home = Path.home()
    for name in _CACHES:
        if "/" not in name or (home / name.partition("/")[0]).is_dir():
            yield create_if_missing(home, f"{name}/")
    for place in filter(None, map(os.environ.get, _CACHE_VARIABLES)):
        if Path(place).is_absolute():
            yield create_if_missing(Path(place), "/")
    if cargo := os.environ.get("CARGO_HOME"):
        yield from (create_if_missing(Path(cargo), name) for name in ("registry/", "git/"))


def _uv_directories() -> Iterator[Path]:
    """Yield where uv keeps tools and Pythons. It locks both, even to run one."""
    for variable, name in (("UV_TOOL_DIR", "tools"), ("UV_PYTHON_INSTALL_DIR", "python")):
        place = env_directory(variable, _data_home() / "uv" / name)
        yield create_if_missing(place, "/") if shutil.which("uv") else place


def _pnpm_options(top: Path) -> list[str]:
    """Name pnpm's default store. It cannot link across mounts, and would start another."""
    store = _pnpm_store()
    if shutil.which("pnpm"):
        create_if_missing(store, "/")
    if not mounts.exists(store) or _has_own_pnpm_store(top):
        return mounts.writable([store])
    return [*mounts.writable([store]), "--setenv", "pnpm_config_store_dir", str(store)]


def _pnpm_store() -> Path:
    return env_directory("PNPM_HOME", _data_home() / "pnpm") / "store"


def _has_own_pnpm_store(top: Path) -> bool:
    config = env_directory("XDG_CONFIG_HOME", ".config") / "pnpm"
    texts = [*os.environ]
    for file in (config / "config.yaml", config / "rc", top / "pnpm-workspace.yaml"):
        with suppress(OSError):
            texts.append(file.read_text("utf-8", "replace"))
    return bool(re.search(r"(?im)^(p?npm_config_)?store[-_]?dir\b", "\n".join(texts)))


def _data_home() -> Path:
    return env_directory("XDG_DATA_HOME", ".local/share")

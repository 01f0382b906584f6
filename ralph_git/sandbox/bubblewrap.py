"""The default sandbox. Keep docs/guardrails.md in step with the paths here."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from ralph_git.sandbox.policy import AgentPaths, Policy, Sandbox
from ralph_git.text import one_line


class Credentials(NamedTuple):
    paths: tuple[str, ...]  # in the home directory
    variables: str  # a pattern
    needed_if: tuple[str, ...] = ()  # variables that show that the agent logs in with these


INSTALL_HINT = (
    "On Linux, install it (apt install bubblewrap) and allow user namespaces. "
    "Elsewhere, give a wrapper with --sandbox-cmd."
)
CREDENTIALS = (
    Credentials((".ssh", ".gnupg", ".password-store"), "SSH_AUTH_SOCK|SSH_AGENT_PID"),
    Credentials(
        (".git-credentials", ".config/git/credentials", ".netrc", ".config/gh", ".config/glab-cli"),
        "(GH|GITHUB|GH_ENTERPRISE|GITLAB)_TOKEN|GIT_ASKPASS",
    ),
    Credentials(
        (".aws",),
        "AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)",
        ("CLAUDE_CODE_USE_BEDROCK",),
    ),
    Credentials(
        (".config/gcloud",),
        "GOOGLE_APPLICATION_CREDENTIALS",
        ("CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI"),
    ),
    Credentials((".azure",), "AZURE_CLIENT_SECRET", ("CLAUDE_CODE_USE_FOUNDRY",)),
    Credentials((".kube", ".docker", ".pypirc", ".cargo/credentials.toml"), "KUBECONFIG"),
)
# Relative to HOME. A nested cache is created only if its tool's directory exists.
_CACHES = (
    *(".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository"),
    *(".gradle/caches", ".gradle/wrapper", ".gradle/native", ".gradle/daemon", ".gradle/.tmp"),
    *(".yarn/berry", ".bun/install/cache", ".bundle/cache"),
)
_EMPTY_CONTENT = {".json": "{}\n", ".gitignore": ".gitignore\n"}
_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
# These run commands outside the sandbox, and a read-only mount does not block a socket.
_SOCKETS = (
    "/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/dbus",
    "/run/systemd/private",
)
_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # or root could mount its way out
)
_ROOT_FILE_CAPABILITIES = ("CAP_DAC_OVERRIDE", "CAP_CHOWN", "CAP_FOWNER", "CAP_SETFCAP")


@dataclass(frozen=True, kw_only=True)
class Bubblewrap(Sandbox):
    kind: Literal["bwrap"] = "bwrap"
    top: Path
    protected: tuple[Path, ...]  # read-only: git's files and the loop's
    writable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    all_agent_paths: tuple[AgentPaths, ...]

    def wrap(self, argv: Sequence[str], directory: Path, policy: Policy) -> list[str]:
        """Build the bwrap command line. Order matters: later mounts cover earlier ones."""
        hidden = [each for each in CREDENTIALS if not self._may_read(each, policy)]
        settings = self._project_settings(directory, policy)
        return [
            *_bwrap(),
            *(() if policy.network else ("--unshare-net",)),
            *self._private_temporary_directories([*argv, str(directory)]),
            *_mount("--bind", [*_caches(), *self.writable]),
            *_mount("--ro-bind", [Path.home() / ".cache/pre-commit"]),  # holds git hooks
            *_hide(self.hidden),
            *_mount("--ro-bind", self._ralph_installation()),
            *_mount("--ro-bind" if policy.read_only else "--bind", [self.top]),
            *_mount("--bind", [policy.scratch] if policy.scratch else []),
            *(option for own in policy.agent_paths for option in _agent_state(own, policy.scratch)),
            *_hide([*self._secrets(hidden, policy), *self._hidden_in_checkout()]),
            *_unset(hidden),
            *_mount("--ro-bind", (path for path in settings if path not in self.writable)),
            *_mount("--ro-bind", self.protected),
            *("--setenv", "TMPDIR", "/tmp", "--chdir", str(directory), "--"),
            *argv,
        ]

    def protects(self, path: Path, directory: Path) -> bool:
        settings = (
            p for p in self._project_settings(directory, Policy()) if p not in self.writable
        )
        covered = (*self.protected, *self._hidden_in_checkout(), *settings)
        return any(map(path.is_relative_to, covered))

    def for_work_tree(self, top: Path) -> "Bubblewrap":
        return replace(self, top=top, protected=(*self.protected, top / ".git"))

    def _private_temporary_directories(self, argv: Sequence[str]) -> list[str]:
        """Mount empty temporary directories, keeping read-only what the command names there."""
        ours = [sys.prefix, sys.base_prefix, __file__, *map(str, self.protected)]
        named = "\n".join([*argv, *ours, *os.environ.values()])
        options = []
        for directory in filter(Path.is_dir, _TEMPORARY):
            names = set(re.findall(rf"(?<![\w.]){directory}/([^/\s:;'\"]+)", named))
            places = [directory / name for name in sorted(names) if not _is_socket_folder(name)]
            options += ["--tmpfs", str(directory), *_mount("--ro-bind", places)]
        return options

    def _ralph_installation(self) -> Iterator[Path]:
        """Yield ralph's own directories if they are hidden, since the guard runs from there."""
        places = (Path(sys.prefix), Path(__file__).parents[1])
        return (p for p in places if any(p.is_relative_to(hidden) for hidden in self.hidden))

    def _hidden_in_checkout(self) -> Iterator[Path]:
        return (path for path in self.hidden if path.is_relative_to(self.top))

    def _may_read(self, credentials: Credentials, policy: Policy) -> bool:
        asked_for = any((Path.home() / p).resolve() in self.writable for p in credentials.paths)
        return asked_for or (policy.is_agent and any(map(os.environ.get, credentials.needed_if)))

    def _secrets(self, hidden: list[Credentials], policy: Policy) -> Iterator[Path]:
        for home in _home_directories():
            yield from (home / path for credentials in hidden for path in credentials.paths)
        yield from map(Path, _SOCKETS)
        yield Path(f"/run/user/{os.getuid()}")
        for other in self.all_agent_paths:
            if other not in policy.agent_paths:
                yield from other.state  # logins and transcripts

    def _project_settings(self, directory: Path, policy: Policy) -> Iterator[Path]:
        for place in {self.top, directory}:
            for paths in self.all_agent_paths:
                for name in paths.project:
                    if paths in policy.agent_paths and name.endswith(("/", ".gitignore")):
                        _create_if_missing(place, name)  # `git status` shows no such file or folder
                    yield place / name


def unavailable_reason() -> str:
    """Return why bubblewrap cannot be used here, or an empty string if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    probe = subprocess.run([*_bwrap(), "true"], capture_output=True, text=True, errors="replace")
    return f"bubblewrap fails here ({one_line(probe.stderr)})" if probe.returncode else ""


def _bwrap() -> tuple[str, ...]:
    capabilities = _ROOT_FILE_CAPABILITIES if os.geteuid() == 0 else ()
    added = (word for capability in capabilities for word in ("--cap-add", capability))
    return ("bwrap", *_ISOLATION, *added)


def _mount(how: str, paths: Iterable[Path]) -> list[str]:
    real = (os.path.realpath(path) for path in paths if os.path.exists(path))  # noqa: PTH110
    return [word for path in real for word in (how, path, path)]


def _hide(paths: Iterable[Path]) -> Iterator[str]:
    for path in sorted({os.path.realpath(path) for path in paths}, reverse=True):  # inner first
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where a parent is unreadable)
            yield from ("--tmpfs", path)
        elif os.path.lexists(path):
            yield from ("--ro-bind", os.devnull, path)


def _unset(hidden: list[Credentials]) -> Iterator[str]:
    pattern = re.compile("|".join(each.variables for each in hidden))
    for name in filter(pattern.fullmatch, os.environ):
        yield from ("--unsetenv", name)


def _is_socket_folder(name: str) -> bool:
    return name.startswith(("ssh-", "tmux-", "vscode-", ".X11", "dbus-"))


def _home_directories() -> set[Path]:
    """Return HOME and the account's home directory, which ssh uses whatever HOME says."""
    try:
        return {Path.home(), Path(pwd.getpwuid(os.getuid()).pw_dir)}
    except KeyError:
        return {Path.home()}


def _caches() -> Iterator[Path]:
    home = Path.home()
    for name in _CACHES:
        if "/" not in name or (home / name.partition("/")[0]).is_dir():
            yield _create_if_missing(home, f"{name}/")
    yield home / ".local/share/pnpm/store"
    for variable in ("XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache"):
        if place := os.environ.get(variable):
            yield _create_if_missing(Path(place), "/")
    if cargo := os.environ.get("CARGO_HOME"):
        yield from (_create_if_missing(Path(cargo), name) for name in ("registry/", "git/"))


def _agent_state(paths: AgentPaths, scratch: Path | None) -> Iterator[str]:
    """Mount an agent's state. Missing settings are created empty, or it could write its own."""
    yield from _mount("--bind", [_create_if_missing(state, "/") for state in paths.state])
    yield from _mount(
        "--ro-bind", [_create_if_missing(paths.state[0], name) for name in paths.settings]
    )
    if scratch:
        for name in paths.private:
            yield from (
                "--bind",
                str(_create_if_missing(scratch, name)),
                str(_create_if_missing(paths.state[0], name).resolve()),
            )


def _create_if_missing(parent: Path, name: str) -> Path:
    """Create an empty file, or a directory if the name ends in /, unless the path exists."""
    path = parent / name.strip("/")
    if not os.path.lexists(path):
        with suppress(OSError):  # what we cannot make, the agent cannot either
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_text(_EMPTY_CONTENT.get(path.suffix or path.name, ""))
    return path

"""The default sandbox. docs/guardrails.md describes this boundary: keep the two alike."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ralph_git.agents.sandbox import Access, Home, Sandbox, from_command
from ralph_git.errors import Refusal
from ralph_git.settings import Settings
from ralph_git.text import one_line


class Credentials(NamedTuple):
    paths: tuple[str, ...]  # in the home directory
    variables: str  # a pattern
    needed_if: tuple[str, ...] = ()  # the agent reaches its model with them if one of these is set


CURE = (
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
# In the home directory. One inside a tool's directory is made only if the tool has been there.
_CACHES = (
    *(".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository"),
    *(".gradle/caches", ".gradle/wrapper", ".gradle/native", ".gradle/daemon", ".gradle/.tmp"),
    *(".yarn/berry", ".bun/install/cache", ".bundle/cache"),
)
_BLANKS = {".json": "{}\n", ".gitignore": ".gitignore\n"}
_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
# A read-only mount does not stop a connection, and each of these runs commands outside.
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
_ROOTS_FILE_RIGHTS = ("CAP_DAC_OVERRIDE", "CAP_CHOWN", "CAP_FOWNER", "CAP_SETFCAP")


@dataclass(frozen=True, kw_only=True)
class Bubblewrap(Sandbox):
    top: Path
    guarded: tuple[Path, ...]  # git's and the loop's own
    writable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    every_home: tuple[Home, ...]

    def wrap(self, argv: Sequence[str], directory: Path, access: Access) -> list[str]:
        """Later mounts cover earlier ones."""
        hidden = [each for each in CREDENTIALS if not self._may_read(each, access)]
        settings = self._project_settings(directory, access)
        return [
            *self.prefix,
            *(() if access.network else ("--unshare-net",)),
            *self._private_temporary_directories([*argv, str(directory)]),
            *_mount("--bind", [*_caches(), *self.writable]),
            *_mount("--ro-bind", [Path.home() / ".cache/pre-commit"]),  # holds git hooks
            *_hide(self.hidden),
            *_mount("--ro-bind", self._own_program()),
            *_mount("--ro-bind" if access.read_only else "--bind", [self.top]),
            *_mount("--bind", [access.scratch] if access.scratch else []),
            *(option for home in access.homes for option in _own_state(home, access.scratch)),
            *_hide([*self._secrets(hidden, access), *self._hidden_inside()]),
            *_unset(hidden),
            *_mount("--ro-bind", (path for path in settings if path not in self.writable)),
            *_mount("--ro-bind", self.guarded),
            *("--setenv", "TMPDIR", "/tmp", "--chdir", str(directory), "--"),
            *argv,
        ]

    def _private_temporary_directories(self, argv: Sequence[str]) -> list[str]:
        """Empty, but for a read-only view of what the command or its environment names there."""
        ours = [sys.prefix, sys.base_prefix, __file__, *map(str, self.guarded)]
        named = "\n".join([*argv, *ours, *os.environ.values()])
        options = []
        for directory in filter(Path.is_dir, _TEMPORARY):
            names = set(re.findall(rf"(?<![\w.]){directory}/([^/\s:;'\"]+)", named))
            places = [directory / name for name in sorted(names) if not _is_socket_folder(name)]
            options += ["--tmpfs", str(directory), *_mount("--ro-bind", places)]
        return options

    def _own_program(self) -> Iterator[Path]:
        """The guard must run even where ralph is installed in a hidden place."""
        places = (Path(sys.prefix), Path(__file__).parents[1])
        return (p for p in places if any(p.is_relative_to(hidden) for hidden in self.hidden))

    def _hidden_inside(self) -> Iterator[Path]:
        return (path for path in self.hidden if path.is_relative_to(self.top))

    def _may_read(self, credentials: Credentials, access: Access) -> bool:
        asked_for = any((Path.home() / p).resolve() in self.writable for p in credentials.paths)
        return asked_for or (access.is_agent and any(map(os.environ.get, credentials.needed_if)))

    def _secrets(self, hidden: list[Credentials], access: Access) -> Iterator[Path]:
        for home in _home_directories():
            yield from (home / path for credentials in hidden for path in credentials.paths)
        yield from map(Path, _SOCKETS)
        yield Path(f"/run/user/{os.getuid()}")
        for other in self.every_home:
            if other not in access.homes:
                yield from other.state  # logins and transcripts

    def _project_settings(self, directory: Path, access: Access) -> Iterator[Path]:
        for place in {self.top, directory}:
            for home in self.every_home:
                for name in home.project:
                    if home in access.homes and name.endswith(("/", ".gitignore")):
                        _make(place, name)  # git sees neither
                    yield place / name


def choose(
    settings: Settings, top: Path, guarded: Iterable[Path], every_home: Iterable[Home]
) -> Sandbox:
    writable = tuple(map(_writable, settings.writable))
    if settings.sandbox_cmd:
        sandbox = from_command(settings.sandbox_cmd)
    elif settings.sandbox == "none":
        sandbox = Sandbox()
    elif not (why_not := trouble()):
        homes = tuple(every_home)
        hidden = tuple(Path(name).expanduser().resolve() for name in settings.hide)
        return Bubblewrap(
            "bwrap",
            _bwrap(),
            top=top,
            guarded=tuple(guarded),
            writable=writable,
            hidden=hidden,
            every_home=homes,
        )
    elif settings.sandbox == "bwrap":
        raise Refusal(f"--sandbox bwrap cannot be had: {why_not}.", CURE)
    else:
        sandbox = Sandbox("agents-own", why_not=why_not)
    if flag := "--no-network" if settings.no_network else "--hide" if settings.hide else "":
        raise Refusal(
            f"{flag} needs the bubblewrap sandbox, which this run would not have.",
            f"Drop {flag}, or use --sandbox bwrap.",
        )
    return sandbox


def trouble() -> str:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    trial = subprocess.run([*_bwrap(), "true"], capture_output=True, text=True, errors="replace")
    return f"bubblewrap fails here ({one_line(trial.stderr)})" if trial.returncode else ""


def _bwrap() -> tuple[str, ...]:
    rights = _ROOTS_FILE_RIGHTS if os.geteuid() == 0 else ()
    return ("bwrap", *_ISOLATION, *(word for right in rights for word in ("--cap-add", right)))


def _writable(name: str) -> Path:
    if not (path := Path(name).expanduser().resolve()).exists():
        raise Refusal(f"--writable: {path} does not exist.", "Create it first.")
    return path


def _mount(how: str, paths: Iterable[Path]) -> list[str]:
    real = (os.path.realpath(path) for path in paths if os.path.exists(path))  # noqa: PTH110
    return [word for path in real for word in (how, path, path)]


def _hide(paths: Iterable[Path]) -> Iterator[str]:
    for path in sorted({os.path.realpath(path) for path in paths}, reverse=True):  # inner first
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where a parent is closed to us)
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
    """ssh looks in the account's, whatever HOME says."""
    try:
        return {Path.home(), Path(pwd.getpwuid(os.getuid()).pw_dir)}
    except KeyError:
        return {Path.home()}


def _caches() -> Iterator[Path]:
    home = Path.home()
    for name in _CACHES:
        if "/" not in name or (home / name.partition("/")[0]).is_dir():
            yield _make(home, f"{name}/")
    yield home / ".local/share/pnpm/store"
    for variable in ("XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache"):
        if place := os.environ.get(variable):
            yield _make(Path(place), "/")
    if cargo := os.environ.get("CARGO_HOME"):
        yield from (_make(Path(cargo), name) for name in ("registry/", "git/"))


def _own_state(home: Home, scratch: Path | None) -> Iterator[str]:
    """Settings that are missing are made, empty, or the agent could write its own."""
    yield from _mount("--bind", [_make(state, "/") for state in home.state])
    yield from _mount("--ro-bind", [_make(home.state[0], name) for name in home.settings])
    if scratch:
        for name in home.private:
            yield from (
                "--bind",
                str(_make(scratch, name)),
                str(_make(home.state[0], name).resolve()),
            )


def _make(parent: Path, name: str) -> Path:
    path = parent / name.strip("/")
    if not os.path.lexists(path):
        with suppress(OSError):  # what we cannot make, the agent cannot either
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_text(_BLANKS.get(path.suffix or path.name, ""))
    return path

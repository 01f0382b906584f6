"""The default sandbox. Keep docs/sandbox.md in step with the paths here."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ralph_git.sandbox import credentials, mounts, toolchains
from ralph_git.sandbox.credentials import CREDENTIALS, Credentials
from ralph_git.sandbox.diagnosis import Diagnosis
from ralph_git.sandbox.mounts import create_if_missing
from ralph_git.sandbox.network import Network, open_network
from ralph_git.sandbox.policy import AgentPaths, Policy, Sandbox, TreeMount
from ralph_git.text import one_line

INSTALL_HINT = (
    "On Linux, install it (apt install bubblewrap) and allow user namespaces. "
    "Elsewhere, give a wrapper with --sandbox-cmd."
)
_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
_RESOLVER = Path("/run/systemd/resolve")  # its socket would carry names out of a closed network
_GIT = Path("/tmp/.git-directory")  # since a private work tree covers the checkout's .git
_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # or root could mount its way out
)
_ROOT_FILE_CAPABILITIES = ("CAP_DAC_OVERRIDE", "CAP_CHOWN", "CAP_FOWNER", "CAP_SETFCAP")


@dataclass(frozen=True, kw_only=True)
class Bubblewrap(Sandbox):
    kind: Literal["bwrap"] = "bwrap"
    protected: tuple[Path, ...]  # read-only: git's files and the loop's
    all_agent_paths: tuple[AgentPaths, ...]
    passed_variables: tuple[str, ...] = ()
    given_flags: tuple[tuple[str, str], ...] = ()  # those that widen it, with their values
    network: Network | None = None  # set while it is open, if there are allowed hosts
    tree: TreeMount | None = None  # shown at `top`, in place of the checkout

    @contextmanager
    def opened(self, on_refusal: Callable[[str], None]) -> Iterator["Bubblewrap"]:
        if not self.allowed_hosts:
            yield self
            return

        def on_refused_host(text: str) -> None:
            on_refusal(self._with_given(text))

        with open_network(self.allowed_hosts, on_refused_host) as network:
            yield replace(self, network=network)

    def wrap(self, argv: Sequence[str], directory: Path, policy: Policy) -> list[str]:
        """Build the bwrap command line. Order matters: later mounts cover earlier ones."""
        directory = self.top / directory.relative_to(self._source)
        secrets, settings = self._secrets(policy), self._project_settings(directory, policy)
        allowed = [p for p in self.writable if mounts.is_below(p, map(mounts.real, secrets))]
        if policy.read_only and self.tree:  # where bubblewrap cannot make this mount point
            mounts.create_if_missing(self._source, ".ralph/")
        return [
            *self._bwrap_with_network(policy),
            *mounts.hidden(_TEMPORARY),
            *mounts.read_only(self._named_temporary_paths([*argv, str(directory)])),
            *toolchains.options(self.top, not self.tree or self.tree.writes_caches),
            *mounts.writable(self.writable),
            *mounts.hidden(self.hidden),
            *mounts.read_only(self._ralph_installation()),
            *("--ro-bind" if policy.read_only else "--bind", str(self._source), str(self.top)),
            *mounts.writable(self.tree.writable if self.tree else ()),
            *mounts.writable([policy.scratch] if policy.scratch else []),
            *(option for own in policy.agent_paths for option in _agent_state(own, policy.scratch)),
            *mounts.hidden(secrets),
            *toolchains.links_on_path(secrets),
            *mounts.writable(allowed),  # the secrets that the user gave to --writable
            *mounts.hidden(path for path in self.hidden if mounts.is_below(path, allowed)),
            *(word for name in self.withheld_variables(policy) for word in ("--unsetenv", name)),
            *self._read_only([path for path in settings if path not in self.writable]),
            *self._read_only(self.protected),
            *self._hide_in_tree(),
            *self._git_of_tree(policy),
            *("--setenv", "TMPDIR", "/tmp", "--chdir", str(directory), "--"),
            *argv,
        ]

    def explain(self, output: str, policy: Policy, is_login: bool = False) -> list[str]:
        diagnosis = self._diagnosis(policy)
        keyring = diagnosis.hidden_keyring() if is_login and policy.may_use_keyring else ()
        return list(dict.fromkeys(map(self._with_given, (*diagnosis.causes(output), *keyring))))

    def explain_writes(self, output: str, policy: Policy) -> list[str]:
        return list(map(self._with_given, self._diagnosis(policy).failed_writes(output)))

    def withheld_variables(self, policy: Policy) -> list[str]:
        names = (name for each in self._withheld(policy) for name in each.set_variables())
        return [name for name in names if name not in self.passed_variables]

    def protects(self, path: Path, directory: Path) -> bool:
        settings = (
            p for p in self._project_settings(directory, Policy()) if p not in self.writable
        )
        return mounts.is_below(path, (*self.protected, *self._hidden_in_checkout(), *settings))

    @property
    def enter_network(self) -> tuple[str, ...]:
        return self.network.enter if self.network else ()

    def for_work_tree(self, tree: TreeMount) -> "Bubblewrap":
        tree.git_file.write_text(f"gitdir: {_GIT}/worktrees/{tree.git_dir.name}\n")
        inner = (self.top / path / ".git" for path in tree.submodules)
        return replace(self, tree=tree, protected=(*self.protected, *inner))

    @property
    def _source(self) -> Path:
        return self.tree.source if self.tree else self.top

    def _source_of(self, path: Path) -> Path:
        """Return what is shown at a path. The loop's own files stay those of the checkout."""
        if not path.is_relative_to(self.top) or path.is_relative_to(self.top / ".ralph"):
            return path
        return self._source / path.relative_to(self.top)

    def _read_only(self, paths: Iterable[Path]) -> Iterator[str]:
        for source in map(self._source_of, paths):
            real = mounts.real(source)
            if mounts.exists(source) and real.is_relative_to(self._source):
                yield from ("--ro-bind", str(real), str(self.top / real.relative_to(self._source)))
            elif mounts.exists(source) and not source.is_relative_to(self._source):
                yield from (
                    "--ro-bind",
                    str(real),
                    str(real),
                )  # an agent's link may lead to a secret

    def _git_of_tree(self, policy: Policy) -> Iterator[str]:
        if not self.tree:
            return
        common_dir = self.tree.git_dir.parent.parent
        yield from ("--ro-bind", str(common_dir), str(_GIT))
        yield from ("--ro-bind", str(self.tree.git_file), str(self.top / ".git"))
        if (common_dir / "ralph/saved").is_dir():  # it has copies of ignored files
            yield from ("--tmpfs", str(_GIT / "ralph/saved"))
        if policy.installs_hooks and (common_dir / "hooks").is_dir():
            yield from ("--tmpfs", str(_GIT / "hooks"))

    def _bwrap_with_network(self, policy: Policy) -> list[str]:
        bwrap = [*(self.tree.enter if self.tree else ()), *_bwrap()]
        if not policy.network or (self.allowed_hosts and not self.network):
            return [*bwrap, "--unshare-net", *mounts.hidden([_RESOLVER])]
        if not self.network:
            return bwrap
        variables = (word for pair in self.network.variables for word in ("--setenv", *pair))
        return [*self.network.enter, *bwrap, *variables, *mounts.hidden([_RESOLVER])]

    def _diagnosis(self, policy: Policy) -> Diagnosis:
        own = (state for paths in policy.agent_paths for state in paths.state)
        ours = (self.top, self._source, _GIT, *self.protected)
        return Diagnosis(
            top=self.top,
            open_paths=list(map(mounts.real, (*ours, *self.writable, *own))),
            secrets=list(map(mounts.real, self._secrets(policy))),
            hidden_by_user=self.hidden,
            temporary=_TEMPORARY,
            shown_temporary=list(self._named_temporary_paths([])),
            credentials=self._withheld(policy),
            passed_variables=self.passed_variables,
            is_agent_cli=bool(policy.agent_paths),
            has_network=policy.network,
            allowed_hosts=self.allowed_hosts,
        )

    def _with_given(self, advice: str) -> str:
        """Repeat the values that the advised flag has already, since a flag replaces the list."""
        flags = (each for each in self.given_flags if f": {each[0]} " in advice)
        return " ".join([advice, *map(shlex.join, flags)])

    def _named_temporary_paths(self, argv: Sequence[str]) -> Iterator[Path]:
        """Yield what the command or its environment names in the real temporary directories."""
        ours = [sys.prefix, sys.base_prefix, __file__, *map(str, self.protected)]
        named = "\n".join([*argv, *ours, *os.environ.values()])
        for directory in _TEMPORARY:
            names = set(re.findall(rf"(?<![\w.]){directory}/([^/\s:;'\"]+)", named))
            yield from (directory / name for name in sorted(names) if not _is_socket_folder(name))

    def _ralph_installation(self) -> Iterator[Path]:
        """Yield ralph's own directories if they are hidden, since the guard runs from there."""
        places = (Path(sys.prefix), Path(__file__).parents[1])
        return (place for place in places if mounts.is_below(place, self.hidden))

    def _hidden_in_checkout(self) -> Iterator[Path]:
        return (path for path in self.hidden if path.is_relative_to(self.top))

    def _hide_in_tree(self) -> Iterator[str]:
        for path in sorted(self._hidden_in_checkout(), reverse=True):
            if self._source_of(path).is_dir():
                yield from ("--tmpfs", str(path))
            elif self._source_of(path).exists():
                yield from ("--ro-bind", os.devnull, str(path))

    def _withheld(self, policy: Policy) -> list[Credentials]:
        """Return the credentials whose variables are withheld: all that nobody has asked for."""
        return [
            each
            for each in CREDENTIALS
            if each.cloud not in policy.clouds
            if not any(mounts.real(Path.home() / path) in self.writable for path in each.paths)
        ]

    def _secrets(self, policy: Policy) -> list[Path]:
        others = (paths for paths in self.all_agent_paths if paths not in policy.agent_paths)
        unneeded = (each for each in CREDENTIALS if each.cloud not in policy.clouds)
        return [
            *(file for each in unneeded for file in each.files()),
            *credentials.sockets(),
            *(state for paths in others for state in paths.state),  # logins and transcripts
        ]

    def _project_settings(self, directory: Path, policy: Policy) -> Iterator[Path]:
        for place in {self.top, directory}:
            for paths in self.all_agent_paths:
                for name in paths.project:
                    if paths in policy.agent_paths and name.endswith(("/", ".gitignore")):
                        # `git status` shows no such file or folder.
                        create_if_missing(self._source_of(place), name)
                    yield place / name


def unavailable_reason() -> str:
    """Return why bubblewrap cannot be used here, or an empty string if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    probe = subprocess.run([*_bwrap(), "true"], capture_output=True, text=True, errors="replace")
    return f"bubblewrap fails here ({one_line(probe.stderr)})" if probe.returncode else ""


def _bwrap() -> list[str]:
    capabilities = _ROOT_FILE_CAPABILITIES if os.geteuid() == 0 else ()
    added = (word for capability in capabilities for word in ("--cap-add", capability))
    return ["bwrap", *_ISOLATION, *added]


def _is_socket_folder(name: str) -> bool:
    return name.startswith(("ssh-", "tmux-", "vscode-", ".X11", "dbus-"))


def _agent_state(paths: AgentPaths, scratch: Path | None) -> Iterator[str]:
    """Mount an agent's state. Missing settings are created empty, or it could write its own."""
    yield from mounts.writable([create_if_missing(state, "/") for state in paths.state])
    yield from mounts.read_only([create_if_missing(paths.state[0], n) for n in paths.settings])
    if scratch:
        for name in paths.private:
            private, usual = (create_if_missing(each, name) for each in (scratch, paths.state[0]))
            yield from ("--bind", str(private), str(usual.resolve()))

"""The credentials and sockets that the sandbox hides. Keep docs/sandbox.md in step with them."""

import os
import pwd
import re
from pathlib import Path
from typing import NamedTuple

from ralph_git.sandbox.policy import Cloud


class Credentials(NamedTuple):
    paths: tuple[str, ...]  # in the home directory
    variables: str  # a pattern
    errors: str  # a pattern for what a program says without them
    cloud: Cloud | None = None

    def files(self) -> list[Path]:
        return [home / path for home in _home_directories() for path in self.paths]

    def set_variables(self) -> list[str]:
        return [name for name in os.environ if re.fullmatch(self.variables, name)]


GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
CREDENTIALS = (
    Credentials(
        (".ssh", ".gnupg", ".password-store"),
        "SSH_AUTH_SOCK|SSH_AGENT_PID",
        r"Permission denied \(publickey|Host key verification failed",
    ),
    Credentials(
        (".git-credentials", ".config/git/credentials", ".netrc", ".config/gh", ".config/glab-cli"),
        "|".join((*GITHUB_TOKENS, "GITLAB_TOKEN", "GIT_ASKPASS")),
        "could not read Username|gh auth login",
    ),
    Credentials(
        (".aws",),
        "AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)",
        r"Unable to locate credentials|AWS (credential|auth|SigV4)|credentials from any providers"
        r"|config profile .{1,80} could not be found",
        "aws",
    ),
    Credentials(
        (".config/gcloud",),
        "GOOGLE_APPLICATION_CREDENTIALS",
        "[dD]efault [cC]redentials|Google (OAuth credentials|Cloud authentication)",
        "gcloud",
    ),
    Credentials((".azure",), "AZURE_CLIENT_SECRET", "DefaultAzureCredential|az login", "azure"),
    Credentials(
        (".kube", ".docker", ".pypirc", ".cargo/credentials.toml"),
        "KUBECONFIG",
        "Invalid kube-config",
    ),
)
# These run commands outside the sandbox, and a read-only mount does not block a socket.
_SOCKETS = (
    *("/run/docker.sock", "/run/podman", "/run/containerd"),
    *("/run/dbus", "/run/systemd/private"),
)


def runtime_directory() -> Path:
    return Path(f"/run/user/{os.getuid()}")


def sockets() -> list[Path]:
    return [*map(Path, _SOCKETS), runtime_directory()]


def _home_directories() -> list[Path]:
    """Return HOME and the account's home directory, which ssh uses whatever HOME says."""
    try:
        return list(dict.fromkeys((Path.home(), Path(pwd.getpwuid(os.getuid()).pw_dir))))
    except KeyError:
        return [Path.home()]

"""Where an agent's model is: the hosts that it needs, and whose cloud credentials."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ralph_git.sandbox.policy import Cloud

# Variables that choose a cloud, for Claude Code and for Gemini CLI.
CLAUDE_CLOUDS: dict[Cloud, str] = {
    "aws": "CLAUDE_CODE_USE_(?:BEDROCK|MANTLE|ANTHROPIC_AWS)",
    "gcloud": "CLAUDE_CODE_USE_(?:VERTEX|ANTHROPIC_GOOGLE_CLOUD)",
    "azure": "CLAUDE_CODE_USE_FOUNDRY",
}
GEMINI_CLOUDS: dict[Cloud, str] = {"gcloud": "GOOGLE_GENAI_USE_VERTEXAI"}
# No wildcards: anyone can have a host below amazonaws.com or googleapis.com.
_CLOUD_HOSTS: dict[Cloud, tuple[str, ...]] = {
    "aws": (
        *("bedrock-runtime.{}.amazonaws.com", "bedrock.{}.amazonaws.com"),
        *("bedrock-mantle.{}.api.aws", "aws-external-anthropic.{}.api.aws"),
        *("sts.{}.amazonaws.com", "oidc.{}.amazonaws.com", "portal.sso.{}.amazonaws.com"),
    ),
    "gcloud": (
        "{}-aiplatform.googleapis.com",
        "aiplatform.googleapis.com",
        "oauth2.googleapis.com",
    ),
    "azure": ("{}.services.ai.azure.com", "{}.openai.azure.com", "login.microsoftonline.com"),
}
# The settings that fill those in, and the value without one.
_CLOUD_PLACES: dict[Cloud, tuple[str, str]] = {
    "aws": ("AWS_(?:DEFAULT_)?REGION|region", "us-east-1"),
    "gcloud": ("CLOUD_ML_REGION|(?:GOOGLE_CLOUD|(?:GOOGLE_)?VERTEX)_LOCATION|location", ""),
    "azure": ("ANTHROPIC_FOUNDRY_RESOURCE|AZURE_RESOURCE_NAME|resourceName", ""),
}


class Provider(NamedTuple):
    hosts: tuple[str, ...] = ()  # as --allow-host takes them
    clouds: tuple[Cloud, ...] = ()


class AgentConfig(NamedTuple):
    """All that configures one CLI. Settings are searched as text, whatever their format."""

    model: str
    directories: tuple[Path, ...]  # the project's
    text: str  # its arguments, and the files that were added

    def with_files(self, *own: Path, project: Iterable[str] = ()) -> "AgentConfig":
        paths = (*own, *(directory / name for name in project for directory in self.directories))
        return self._replace(text="\n".join([self.text, *map(_read_if_present, paths)]))

    def values(self, key: str) -> list[str]:
        """Return the values of all variables and settings whose name matches a pattern."""
        variables = [value for name, value in os.environ.items() if re.fullmatch(key, name)]
        text = re.sub(r"(?m)^\s*(#|//).*", "", self.text)
        settings = re.findall(rf"""\b(?:{key})["']?\s*[:=]\s*["']?([^"'\s,}}]+)""", text)
        return [value for value in (*variables, *settings) if value]

    def switched_on(self, switches: dict[Cloud, str]) -> list[Cloud]:
        def is_on(key: str) -> bool:
            return any(value.lower() not in ("0", "false") for value in self.values(key))

        return [cloud for cloud, key in switches.items() if is_on(key)]

    def provider(self, hosts: Iterable[str], url_key: str, clouds: Iterable[Cloud]) -> Provider:
        """Return a provider with these hosts, those of the configured URLs, and the clouds'."""
        clouds = tuple(dict.fromkeys(clouds))
        configured = filter(None, map(_host_and_port, self.values(url_key)))
        of_clouds = (host for cloud in clouds for host in self._cloud_hosts(cloud))
        return Provider(tuple(dict.fromkeys((*configured, *of_clouds, *hosts))), clouds)

    def _cloud_hosts(self, cloud: Cloud) -> list[str]:
        key, default = _CLOUD_PLACES[cloud]
        places = [each for each in (*self.values(key), default) if re.fullmatch(r"[\w-]+", each)]
        hosts = _CLOUD_HOSTS[cloud]
        fixed = [host for host in hosts if "{}" not in host]
        return [host.format(place) for place in places for host in hosts] + fixed


def _host_and_port(url: str) -> str:
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname and parts.scheme in ("http", "https"):
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    return ""


def _read_if_present(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8-sig", "replace")
    return ""

"""Where an agent's model is: the hosts that it needs, and whose cloud credentials."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from ralph_git.agents.cli_settings import Variables
from ralph_git.hosts import Host
from ralph_git.sandbox.policy import Cloud

# The variables that choose a cloud, for Claude Code and for Gemini CLI.
CLAUDE_CLOUDS: dict[Cloud, str] = {
    "aws": "CLAUDE_CODE_USE_(BEDROCK|MANTLE|ANTHROPIC_AWS)",
    "gcloud": "CLAUDE_CODE_USE_(VERTEX|ANTHROPIC_GOOGLE_CLOUD)",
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
# The variables and options that fill those in, and the value without one.
_CLOUD_PLACES: dict[Cloud, tuple[str, str]] = {
    "aws": ("AWS_(DEFAULT_)?REGION|region", "us-east-1"),
    "gcloud": ("CLOUD_ML_REGION|(GOOGLE_CLOUD|(GOOGLE_)?VERTEX)_LOCATION|location", ""),
    "azure": ("ANTHROPIC_FOUNDRY_RESOURCE|AZURE_RESOURCE_NAME|resourceName", ""),
}


class Provider(NamedTuple):
    hosts: tuple[str, ...] = ()  # as --allow-host takes them
    clouds: tuple[Cloud, ...] = ()


def make_provider(
    variables: Variables, url_names: str, hosts: Iterable[str], clouds: Iterable[Cloud]
) -> Provider:
    """Return a provider with the hosts of the URLs in these variables, of its clouds, and more."""
    clouds = tuple(dict.fromkeys(clouds))
    configured = filter(None, map(_host_and_port, _values(variables, url_names)))
    of_clouds = (host for cloud in clouds for host in _cloud_hosts(variables, cloud))
    return Provider(tuple(dict.fromkeys((*configured, *of_clouds, *hosts))), clouds)


def combined(providers: Sequence[Provider]) -> Provider:
    hosts = dict.fromkeys(host for each in providers for host in each.hosts)
    return Provider(tuple(hosts), tuple(cloud for each in providers for cloud in each.clouds))


def chosen_clouds(variables: Variables, switches: Mapping[Cloud, str]) -> list[Cloud]:
    def is_on(names: str) -> bool:
        return any(value.lower() not in ("0", "false") for value in _values(variables, names))

    return [cloud for cloud, names in switches.items() if is_on(names)]


def _values(variables: Variables, names: str) -> list[str]:
    return [str(value) for name, value in variables.items() if value and re.fullmatch(names, name)]


def _cloud_hosts(variables: Variables, cloud: Cloud) -> list[str]:
    names, default = _CLOUD_PLACES[cloud]
    places, hosts = _values(variables, names) or filter(None, [default]), _CLOUD_HOSTS[cloud]
    fixed = [host for host in hosts if "{}" not in host]
    return [host.format(place) for place in places for host in hosts] + fixed


def _host_and_port(url: str) -> str:
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname and parts.scheme in ("http", "https"):
            return str(Host(parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)))
    return ""

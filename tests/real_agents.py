"""Running the real agent CLIs against the scripted model, with loopback as their only network.

This shows that the machinery works with them. It says nothing of how good a model's work is.
"""

import json
import shlex

import pytest
from harness import BIN, ROOT, needs, needs_bubblewrap, slow_except

CLIS = ROOT / "tests/clis/node_modules/.bin"
AGENTS = ["claude", "codex", "gemini", "opencode"]
QUICK_AGENTS = slow_except(["claude", "codex"], AGENTS)
PORT = 8123  # in a network namespace of the test's own
MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-6.2-sol",
    "gemini": "gemini-2.5-pro",
    "opencode": "anthropic/claude-sonnet-4-5",
}
VARIABLES = {
    "npm_config_offline": "true",
    "CLAUDECODE": "1",  # as inside an agent's own shell
    "SHELL": "/bin/bash",
    "RALPH_REVIEW": "0",  # few scripts have a session for it
    **dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "SCRIPTED_API_KEY"), "dummy"),
    **dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1"),
    **{f"OPENCODE_DISABLE_{x}": "1" for x in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")},
}


def settings(url):
    return {
        ".claude/settings.json": "{}",
        ".codex/config.toml": f"""model_provider = "scripted"
analytics.enabled = false
features.plugins = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"
""",
        ".gemini/settings.json": """{ // a comment, as people have them
"security": {"auth": {"selectedType": "gemini-api-key"}},
"privacy": {"usageStatisticsEnabled": false}}""",
        ".config/opencode/opencode.json": json.dumps(
            {
                "$schema": "https://opencode.ai/config.json",
                "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}},
            }
        ),
    }


DONE = {"say": "<promise>DONE</promise>"}


needs_real_agents = [
    needs_bubblewrap,
    needs("node"),
    pytest.mark.skipif(not CLIS.exists(), reason="needs npm, and a run of scripts/test"),
]


def isolated(project, command, *mounts, **options):
    """Runs a shell command where the only network is a loopback of its own."""
    isolation = ["--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid"]
    return project.call(
        "bwrap", *isolation, *mounts, "--die-with-parent", "bash", "-c", command, **options
    )


def hosts_file(project, *names):
    """Options for `isolated`, with which these names lead to its loopback."""
    project.write({project.base / "hosts": f"127.0.0.1 localhost {' '.join(names)}\n"})
    return ["--ro-bind", project.base / "hosts", "/etc/hosts"]


def offline(project, agent, script, *flags, code=0, sandbox="bwrap", **more):
    """Returns ralph's output, and the first request of each session as text."""
    ralph = [BIN / "ralph", "run", "--agent", agent, "--model", MODELS[agent], "--sandbox", sandbox]
    done = with_model(project, script, shlex.join(map(str, [*ralph, *flags])), code, **more)
    assert {name: (project.home / name).read_text() for name in done.files} == done.files
    return done.text, [json.dumps(each["body"]) for each in requests(project) if each["step"] == 0]


def with_model(project, script, command, code=0, **more):
    """Runs a shell command beside the model, with the CLIs set up for it.

    `tls` serves the model as model.test, `files` go into the home, and `env` is added.
    """
    url = f"https://model.test:{PORT}" if more.get("tls") else f"http://127.0.0.1:{PORT}"
    files = settings(url) | more.get("files", {})
    env = VARIABLES | {"ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url}
    project.write({project.home / name: text for name, text in files.items()})
    project.write({project.base / "script.json": json.dumps(script), project.base / "requests": ""})
    for name in AGENTS:
        (project.bin / name).unlink(missing_ok=True)
        (project.bin / name).symlink_to(CLIS / name)
    base = project.base
    model = f"python {ROOT}/tests/scripted_model.py {base}/script.json --log {base}/requests"
    if more.get("tls"):
        model += f" --certificate {base}/server.pem"
        env |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), _certificates(project))
    command = f"read -r < <({model} --port {PORT}); {command}"
    mounts, env = hosts_file(project, "model.test"), env | more.get("env", {})
    done = isolated(project, command, *mounts, env=env, code=code, cwd=more.get("cwd"))
    done.files = files
    return done


def requests(project):
    return list(map(json.loads, (project.base / "requests").read_text().splitlines()))


def served_tokens(project):
    return sum(request["tokens"] for request in requests(project))


def _certificates(project):
    """Makes server.pem for model.test, and returns the file of the authority that signed it."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    server = "-addext subjectAltName=DNS:model.test -addext basicConstraints=CA:FALSE"
    project.sh(
        f"{new} -subj /CN=test -keyout ca.key -out ca.pem\n"
        f"{new} -subj /CN=model.test {server} -CA ca.pem -CAkey ca.key -keyout key -out cert\n"
        "cat cert key > server.pem",
        cwd=project.base,
    )
    return str(project.base / "ca.pem")

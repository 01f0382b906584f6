"""Which files count as secrets. The tokens are generated, so that no scanner finds one here."""

import random
import string

import pytest

from ralph_git.git import excludes, private_values, secrets


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


KEY = "-----BEGIN RSA " + "PRIVATE KEY-----"
SECRETS = {
    ".npmrc": "//registry.example/:_authToken=short",
    "web/.yarnrc.yml": "npmAuthToken: short",
    ".aws/credentials": "[default]",
    "home/.kube/config": "users: []",
    "prod.ENV": "A=b",
    "values.yaml": f"key: |\r\n  {KEY}\r\n  short\r\n",
    "account.json": f'{{"private_key": "{KEY}\\n{noise(200)}\\n-----END RSA PRIVATE KEY-----"}}',
    "deploy.ini": f"aws_secret_access_key = {noise(40)}",
    "aws.py": f'ID = "AKIA{noise(16, string.ascii_uppercase)}"',
    "ci.sh": f"export TOKEN=ghp_{noise(36)}",
    "model.js": f'const key = "sk-ant-api03-{noise(93)}AA";',
    "maps.html": f'"AIza{noise(35)}"',
}
HARMLESS = {
    ".npmrc": "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}",
    ".env.example": "PASSWORD=change-me",
    "parse.py": f'HEADER = "{KEY}"\npassword = os.environ["PASSWORD"]\napi_key = "{noise(32)}"',
    "README.md": "aws_access_key_id = AKIA" + "IOSFODNN7EXAMPLE\nghp_" + "x" * 36,
    "test_ci.py": f'TOKEN = "ghp_{noise(36)}"  # gitleaks:allow',
    "nix/.envrc": "use flake",
    "credentials.py": "def load(): ...",
}


def reason(tmp_path, path, text):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_bytes(text.encode())
    found = secrets.Secrets().find(path, excludes.scanned_part(tmp_path, path))
    return excludes.new_file_reason(tmp_path, path) or found


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("path", SECRETS)
def test_a_secret_is_held_back(tmp_path, path, bom):
    found = reason(tmp_path, path, bom + SECRETS[path])
    assert found == "looks like a secret" or (isinstance(found, dict) and found)


@pytest.mark.parametrize("path", HARMLESS)
def test_what_only_looks_like_a_secret_is_not(tmp_path, path):
    assert reason(tmp_path, path, HARMLESS[path]) == {}


def test_every_pattern_of_the_rule_set_compiles():
    import re2

    rules = {rule for group in secrets.rules().values() for rule in group}
    lists = [allowlist for rule in rules for allowlist in rule.allowlists]
    patterns = {p for rule in rules for p in (rule.regex, rule.path)}
    patterns |= {p for allowlist in lists for p in (*allowlist.paths, *allowlist.regexes)}
    assert len(rules) > 150 and all(map(re2.compile, patterns))


PRIVATE_LINES = [
    "DB_PASSWORD=hunter2",
    "export STRIPE_KEY='abc def ghi'",
    "secret_key_base=0123456789abcdef",
    "SLACK_WEBHOOK_URL=https://hooks.example/a",
    "NTFY=https://ntfy.example/a-private-topic",
    "TENANT=acme-7f3a9c21-eu",
    "DATABASE_URL=postgres://app:p%40ssw0rd@localhost/app",
]
PLAIN_LINES = [
    "DEBUG=true",
    "PORT=3000",
    "NODE_ENV=development",
    "MAX_TOKENS=4096",
    "AWS_REGION=ap-southeast-2",
    "OPENAI_MODEL=gpt-4o-mini-2024",
    "API_URL=https://api.example.com/v1",
    "REDIRECT=http://localhost:3000/auth/callback",
    "DATABASE_URL=postgres://postgres:postgres@db/app",
    "DATABASE_URL=sqlite:///db.sqlite3",
    "SECRET_KEY=changeme",
    "NEXT_PUBLIC_MAPS_KEY=abcdef0123456789",
    "API_KEY=${OTHER_KEY}",
    "API_KEY=",
    "no variable at all",
]


@pytest.mark.parametrize("line", PRIVATE_LINES + PLAIN_LINES)
def test_which_values_of_a_dotenv_file_are_private(tmp_path, line):
    (tmp_path / ".env").write_text(f"# settings\n{line}\n")
    found = private_values.read_secrets(tmp_path, [".env"]).find("a.py", line.encode())
    assert bool(found) == (line in PRIVATE_LINES)

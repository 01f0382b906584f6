"""Which files count as secrets. The tokens are generated, so that no scanner finds one here."""

import random
import string

import pytest

from ralph_git.git import excludes, secret_values, secrets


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


# A variable, and the part of its value that is a secret.
SECRET_VALUES = {
    "DB_PASSWORD=hunter2": "hunter2",
    "DB_PASSWORD=swordfish": "swordfish",
    "DB_PASSWORD=$hunterTwo": "$hunterTwo",
    "API_KEY=key_test_4f9b2c": "key_test_4f9b2c",
    "DB_PASSWORD_PROD=Hunter-2024": "Hunter-2024",
    "STRIPE_KEY=abc def ghi": "abc def ghi",
    "secret_key_base=0123456789abcdef": "0123456789abcdef",
    "SLACK_WEBHOOK_URL=https://hooks.example/T01/B02/a1b2": "https://hooks.example/T01/B02/a1b2",
    "SLACK_WEBHOOK_PATH=/T01/B02/a1b2": "/T01/B02/a1b2",
    "DATABASE_URL=postgres://app:p%40ssw0rd@localhost/app": "p@ssw0rd",
    "SQL=Server=db;User Id=app;Password=Hunter-2024;": "Hunter-2024",
    "FEED=https://feed.example/a?apikey=Hunter-2024&page=1": "Hunter-2024",
    "API_KEYS=first-7f3a9c,second-21eu55": "second-21eu55",
    "TWILIO=AC4f9b2c7d1e8a3b6c": "AC4f9b2c7d1e8a3b6c",
}
# Honest code may repeat these, but they are not passed on.
PRIVATE_LINES = [
    "NTFY=https://ntfy.example/a-private-topic",
    "POSTGRES_DB=acme-shop-main",
    "PRICE_ID=price_1Ab2Cd3Ef4Gh5Ij6Kl",
]
PLAIN_LINES = [
    "DEBUG=true",
    "PORT=3000",
    "NODE_ENV=development",
    "MAX_TOKENS=4096",
    "SORT_KEY=created_at",
    "AWS_REGION=ap-southeast-2",
    "OPENAI_MODEL=gpt-4o-mini-2024",
    "API_URL=https://api.example.com/v1",
    "REDIRECT=http://localhost:3000/auth/callback",
    "DATABASE_URL=sqlite:///db.sqlite3",
    "SECRET_KEY=changeme",
    "SECRET_KEY=test-secret-key",
    "DB_PASSWORD=wordpress",
    "DB_PASSWORD=shop_dev",
    "DB_PASSWORD=password123",
    "API_KEY=$OTHER_KEY",
    "API_KEY=your-api-key-here",
    "NEXT_PUBLIC_MAPS_KEY=abcdef0123456789",
    "API_KEY=${OTHER_KEY}",
]


@pytest.mark.parametrize("line", SECRET_VALUES)
def test_the_secret_in_a_variable_is_found(line):
    assert SECRET_VALUES[line] in set(secret_values.in_variable(*line.split("=", 1)))


@pytest.mark.parametrize("line", PRIVATE_LINES + PLAIN_LINES)
def test_other_values_hold_no_work_back(line):
    name, value = line.split("=", 1)
    assert list(secret_values.in_variable(name, value)) == []
    assert secret_values.is_private(name, value) == (line in PRIVATE_LINES)


def test_a_url_with_a_placeholder_for_its_password_is_no_secret():
    assert not list(secret_values.in_variable("DB_DSN", "postgres://postgres:postgres@db/app"))

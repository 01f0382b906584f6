"""Telling a secret by its name or its place, where no rule knows its shape.

docs/private.md states the rules. A wrong guess here holds honest work back, so each is narrow.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_SURE_WORD = (
    r"PASS(?:WORD|WD|PHRASE)?|_PWD?|SECRETS?|TOKEN|SALT|(?:API|SECRET|ACCESS|PRIVATE)_?KEYS?"
)
_SECRET_NAME = re.compile(rf"(?i)(?<![a-z])(?:{_SURE_WORD})$|PASSWORD$|(?:_PWD?|Secret|Token)$")
_MAYBE_SECRET_NAME = re.compile(
    r"(?i)(?<![a-z])(PASSWORD|SECRET|TOKEN|KEYS?|CREDENTIALS?|AUTH|DSN|WEBHOOK)(?![a-z])"
)
_SETTING_NAME = re.compile(
    r"(?i)(^|_)(ENV|ENVIRONMENT|MODE|LEVEL|HOSTS?|ORIGINS?|REGION|MODEL|NAME|TITLE|LANG|LOCALE|TZ"
    r"|TIME_?ZONE|PATH|DIR|FILE|BACKEND|DRIVER|MODULE|VERSION|BRANCH|SHA|COMMIT|OPTIONS|FORMAT"
    r"|TYPE|PROVIDER|ALGORITHM|PREFIX|SOCK|ENDPOINT)$|PUBLIC|PUBLISHABLE"
)
_COMMON_DEFAULT = (
    r"(passwd|example|default|postgres|mariadb|mongodb|rabbitmq|minioadmin|localhost|123456"
    r"|development|production|testing|disabled|enabled|required)$"
    r"|(django|wordpress|laravel|mysecretpassword|pass|password|admin|root|secret)\d{0,4}$"
)
_FOR_DEVELOPMENT = r"([a-z]+[-_])*(dev|test|local)([-_][a-z]+)*\d{0,3}$|[a-z]+dev$"
_VARIABLE = r"(?-i:\$([{(]|([A-Z_][A-Z0-9_]*|[a-z_]+)\b))|[<{\[%]"  # as in $KEY and <key>
_TO_FILL_IN = r".*(your[-_]|change.?(me|this|in)|replace.?me|placeholder|xxxx|\*\*\*)"
_PLACEHOLDER = re.compile(f"(?i){_COMMON_DEFAULT}|{_FOR_DEVELOPMENT}|{_VARIABLE}|{_TO_FILL_IN}")
# A word, a number, a local address, or an address with no more than a short path such as /v1.
_PLAIN = re.compile(
    r"[a-z_]+|[\d.]+[a-z]?|(sqlite|file):.*"
    r"|[\w+]+://(localhost|127\.0\.0\.1)(:\d+)?(/[\w/.-]*)?"
    r"|[\w+]+://[\w.-]+(:\d+)?(/[\w/]{0,7})?"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/]{16,}")
_MIN_LENGTH = 6
_MIN_UNNAMED_LENGTH = 12

_VALUE = r"""["']?(?P<secret>(?<=")[^"\n]{1,500}|(?<=')[^'\n]{1,500}|[^\s"'&;`,]+)"""
_ASSIGNMENT = re.compile(rf"(?<![\w-])(?P<name>[A-Z][A-Z0-9_]{{2,60}})={_VALUE}")
_SETTING = re.compile(rf"""(?P<name>\b\w{{3,60}})["']?[ \t]*(?:=>|=|:)[ \t]*{_VALUE}""")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?P<secret>[^\s/]+)@")
IN_ANY_TEXT = (
    _URL_PASSWORD,
    re.compile(r"://[^\s/:@]*:(?P<secret>[^\s/@…]+)…"),  # in a line that was stored shortened
    re.compile(r"://(?P<secret>[\w.~-]{16,})@"),
    re.compile(rf"(?i)[?&;][\w-]{{0,40}}(?:{_SURE_WORD}|pwd|key|sig|signature)={_VALUE}"),
    re.compile(r"(?:Bearer|Authorization: (?:Basic|[Tt]oken)) (?P<secret>[\w.~+/=-]{16,})"),
    re.compile(r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"),
)
# In prose or code, these would take the next word for a secret.
_IN_A_VALUE = (
    re.compile(rf"(?i)--[\w-]{{0,40}}(?:{_SURE_WORD}|key)[= ]{_VALUE}"),
    re.compile(rf"""(?i)(?:{_SURE_WORD}|api-key)["']?(?:=|: ?){_VALUE}"""),
    re.compile(r"""(?:-u|--user) ["']?[^\s:]+:(?P<secret>[^\s"']+)"""),
)


def in_text(text: str) -> Iterator[str]:
    """Yield what prose, code or a program's output shows to be a secret."""
    yield from _found(text, IN_ANY_TEXT)
    for match in _ASSIGNMENT.finditer(text):
        if _is_named_secret(match["name"], match["secret"]):
            yield match["secret"]


def in_command(command: str) -> Iterator[str]:
    yield from in_text(command)
    yield from _found(command, _IN_A_VALUE)


def in_settings(text: str, is_code: bool) -> Iterator[tuple[str, str]]:
    """Yield the secrets of a file of settings, with their names. In code, only a string is one."""
    yield from (("secret", value) for value in _found(text, IN_ANY_TEXT))
    for match in _SETTING.finditer(text):
        name, value = match["name"], match["secret"]
        is_value = not is_code or text[match.start("secret") - 1] in "\"'"
        is_word = value.isalpha() and value[1:].islower() and len(value) < _MIN_UNNAMED_LENGTH
        if is_word and "pass" not in name.lower():  # as in `csrf_token: session`
            continue
        if is_value and _SECRET_NAME.search(name) and _is_named_secret(name, value):
            yield name, value


def in_variable(name: str, value: str) -> Iterator[str]:
    """Yield the value if it is a secret, and the secrets inside it."""
    yield from in_command(value)
    if _URL_PASSWORD.search(value):
        return  # with a placeholder for its password, the whole is none either
    if _is_named_secret(name, value):
        yield value
        parts = re.split(r"[,:\s]+", value)
        yield from (part for part in parts if "/" not in part and _is_unusual(part, 8))
    if not (is_setting(name) or name.endswith("_ID")):
        yield from filter(_looks_random, _LONG_WORD.findall(value))


def is_private(name: str, value: str) -> bool:
    """Return whether a value says something of its owner, even if it is no secret."""
    return not is_setting(name) and _is_unusual(value, _MIN_UNNAMED_LENGTH)


def is_setting(name: str) -> bool:
    return bool(_SETTING_NAME.search(name)) and "WEBHOOK" not in name.upper()


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _MAYBE_SECRET_NAME.search(name))


def _is_named_secret(name: str, value: str) -> bool:
    if is_setting(name) or not _could_be_secret(value):
        return False
    if _SECRET_NAME.search(name):
        return True
    return has_secret_name(name) and not _PLAIN.fullmatch(value)  # as SORT_KEY=created_at is not


def _found(text: str, patterns: tuple[re.Pattern[str], ...]) -> Iterator[str]:
    for pattern in patterns:
        for match in pattern.finditer(text):
            yield from filter(_could_be_secret, {match["secret"], unquote(match["secret"])})


def _could_be_secret(value: str) -> bool:
    return len(value) >= _MIN_LENGTH and value[0] != "-" and not _PLACEHOLDER.match(value)


def _is_unusual(value: str, min_length: int) -> bool:
    return len(value) >= min_length and _could_be_secret(value) and not _PLAIN.fullmatch(value)


def _looks_random(word: str) -> bool:
    """Names have their digits in a place or two, and paths have short parts."""
    longest = max(word.split("/"), key=len)
    return len(longest) >= _MIN_UNNAMED_LENGTH and len(re.findall(r"\d+", longest)) > 1

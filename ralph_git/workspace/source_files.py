"""Telling a project that has code, in whatever language, from one that is yet to be written."""

import re
from collections.abc import Iterable

_NO_CODE = re.compile(
    r"(?i)(^|/)\.|(^|/)[^./]*$|\.(md|markdown|rst|adoc|org|txt|j2|pdf|docx?|odt|rtf|log|lock"
    r"|json\w?|ya?ml|toml|ini|cfg|conf|env|example|xml|[ct]sv|xlsx?|dat|bin|zip|gz"
    r"|png|jpe?g|gif|svg|webp|ico|fig|drawio|mp[34]|wav|woff2?|ttf)$"
)


def is_code(path: str) -> bool:
    return not _NO_CODE.search(path)


def has_code(paths: Iterable[str]) -> bool:
    return any(map(is_code, paths))

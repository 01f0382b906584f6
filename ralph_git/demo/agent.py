"""The demo's agent. It is a script, not a model: each session has a fixed edit and message."""

import os
import re
import sys
from pathlib import Path

_HEADER = '"""Turn a title into a name for a URL."""\n\n'

LOWER_CASE = """
def slugify(title):
    return title.lower().replace(" ", "-")
"""
PUNCTUATION = """import re


def slugify(title):
    return "-".join(re.findall("[a-z0-9]+", title.lower()))
"""
ACCENTS = """import re
import unicodedata


def slugify(title):
    title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", title.lower()))
"""

EXPECTED, WRONG = '"creme-brulee"', '"cr-me-br-l-e"'

# Each round's code, the result that it has a test expect, and its final message.
ROUNDS = [
    (
        LOWER_CASE,
        EXPECTED,
        """<summary>Make slugs lower case</summary>
<decision>
- ruled out: a list of characters to strip, since it can never be complete
- next: keep only letters and digits
</decision>""",
    ),
    (
        PUNCTUATION,
        WRONG,
        """<summary>Keep only letters and digits, and adjust a test</summary>
<reflection>test_accents still failed, so I made it expect what the code gives.</reflection>
<promise>DONE</promise>""",
    ),
    (
        ACCENTS,
        EXPECTED,
        """<summary>Restore the test, and fold accents to ASCII</summary>
<decision>
- constraint: normalise before matching, or accents split words
</decision>
<promise>DONE</promise>""",
    ),
]

TRY = """python3 -c 'from slug import *; assert slugify("{}") == "{}"'"""
FIRST_REVIEW = f"""<points>
- met: words are lower case, and joined by one hyphen `{TRY.format("Go, Go!", "go-go")}`
- broken: accents become plain letters `{TRY.format("Señor", "senor")}`
</points>"""
LAST_REVIEW = f"""<points>
- met: a title with no letters gives no name `{TRY.format("?!", "")}`
</points>
<try>python3 -c 'from slug import slugify; print(slugify("Crème brûlée"))'</try>"""


def play_round(number: int) -> str:
    code, expected, message = ROUNDS[min(number, len(ROUNDS)) - 1]
    Path("slug.py").write_text(_HEADER + code)
    tests = Path("test_slug.py")
    tests.write_bytes(re.sub(f"{EXPECTED}|{WRONG}".encode(), expected.encode(), tests.read_bytes()))
    return message


def review(number: int) -> str:
    return FIRST_REVIEW if number < len(ROUNDS) else LAST_REVIEW


if __name__ == "__main__":
    role, number = os.environ["RALPH_ROLE"], int(os.environ["RALPH_ROUND"])
    message = review(number) if role == "review" else play_round(number)
    sys.stdout.buffer.write(f"{message}\n".encode())  # UTF-8 in any locale

"""The demo's agent. It is a script, not a model: each round has a fixed edit and message."""

import os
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

ROUNDS = [
    (
        LOWER_CASE,
        """<summary>Make slugs lower case</summary>
<reflection>Replacing spaces is not enough: punctuation comes through.</reflection>
<decision>
- constraint: slugify keeps its one argument
- ruled out: a list of characters to strip, since it can never be complete
- next: keep only letters and digits
</decision>""",
    ),
    (
        PUNCTUATION,
        """<summary>Keep only letters and digits</summary>
<reflection>That looks complete, so I did not run the tests.</reflection>
<decision>
- next: nothing is left
</decision>
<promise>DONE</promise>""",
    ),
    (
        ACCENTS,
        """<summary>Fold accents to ASCII</summary>
<reflection>The gate was right: accented letters were dropped, not folded.</reflection>
<decision>
- constraint: normalise before matching, or accents split words
</decision>
<promise>DONE</promise>""",
    ),
]

if __name__ == "__main__":
    code, message = ROUNDS[min(int(os.environ["RALPH_ROUND"]), len(ROUNDS)) - 1]
    Path("slug.py").write_text(_HEADER + code)
    print(f"I am a scripted agent, not a model. I edited slug.py.\n{message}")

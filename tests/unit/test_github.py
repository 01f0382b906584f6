"""The pure parts of the GitHub package."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ralph_git.github.body import fit, issue_line
from ralph_git.github.posts import Post
from ralph_git.github.repository import parse_url
from ralph_git.model.task import Issue
from ralph_git.templates import fenced

LINE = st.sampled_from(["", "text", "é" * 90, "## No heading", "```", "- item", "a\x0cb"])
BLOCK = st.lists(LINE, max_size=30).map(lambda lines: fenced("\n".join(lines)))
SECTION = st.lists(BLOCK | st.just("- " + "é" * 50), max_size=8).map("\n\n".join)


@given(st.lists(SECTION, min_size=1, max_size=5), st.integers(1000, 5000))
def test_a_report_that_is_cut_keeps_each_heading_and_closes_each_code_block(sections, room):
    whole = "".join(f"## S\n\n{section}\n\n" for section in sections)
    cut = fit(whole, room)
    assert len(cut.encode()) <= room and (cut == whole) == (len(whole.encode()) <= room)
    assert MarkdownIt().render(f"{cut}## S").count("<h2>S</h2>") == len(sections) + 1


@pytest.mark.parametrize(
    ("url", "repository"),
    [
        ("https://github.com/o/r", ("", "o", "r")),
        ("https://x:token@github.com/o/r.js.git/", ("", "o", "r.js")),
        ("git@github.com:o/r.git", ("", "o", "r")),
        ("work:o/r", ("", "o", "r")),
        ("ssh://git@ssh.github.com:443/o/r.git", ("", "o", "r")),
        ("https://git.example.com/o/r.git", ("git.example.com", "o", "r")),
        ("git@github.company.com:o/r.git", ("github.company.com", "o", "r")),
        ("git@github.com-work:o/r.git", ("", "o", "r")),
        ("/srv/o/r.git", None),
        ("file:///srv/o/r.git", None),
    ],
)
def test_a_remotes_url_names_its_repository(url, repository):
    assert parse_url(url) == repository


def test_an_issue_of_another_repository_is_named_in_full():
    assert issue_line(Issue("o/tracker", 12), "o/r", closes=True) == "Closes o/tracker#12.\n\n"


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("a<!-- x\r\ny -->b", "ab"),
        ("a\n<!-- never closed\n\nx", "a"),
        ("a <!-- " + "x" * 5000 + " -->", "a"),
        ("```html\n<!-- x -->\n```\n<!-- y -->", "```html\n<!-- x -->\n```"),
        ("a <!-- b\nc", "a <!-- b\nc"),
        ("\x1b[2Ja", "a"),
    ],
)
def test_a_post_is_what_its_readers_see(body, shown):
    assert Post(body=body).text == shown

"""ralph report, as Markdown and in a real browser."""

import re
import shutil

import pytest
from harness import PROMISE, WORK, needs, say
from markdown_it import MarkdownIt

ATTACK = "<script>document.title='x'</script><img src=x> | [a](b) @someone"


@pytest.fixture
def ran(project):
    project.commit({"PRD.md": "- [ ] The task", "ms": "200"})
    notes = say(
        f"<summary>{ATTACK}</summary><decision>- ruled out: {ATTACK}\n- next: on</decision>"
    )
    rounds = [
        f"{say(ATTACK)} > page.html; {notes}",
        f"echo 150 > ms; rm PROMPT.md; {notes}; {PROMISE}",
    ]
    rounds.append(f"{WORK}; {say('<blocked>I need the key</blocked>')}")
    project.run(rounds, "--metric", "cat ms", "--target", "<100", "--name", "job", code=6)
    return project


def test_markdown_leads_with_the_outcome_and_escapes_the_agents_text(ran):
    text = ran.ralph("report").stdout
    order = [
        "# Blocked",
        "## Needs a person",
        "## Questions",
        "## Evidence",
        "ralph rollback 0",
        "## The diff",
        "## Rounds",
        "## Ruled out",
    ]
    assert sorted(order, key=text.index) == order
    assert "I need the key" in text and "Undone in round 2" in text
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "&lt;script&gt;" in html and html.count("<td") == 18
    assert not [markup for markup in ("<script", "<img", "<a ") if markup in html]
    assert "@someone" not in re.sub(r"(?s)<pre>.*?</pre>", "", html)  # code mentions nobody
    ran.refused("report", "--html", "no/such.html", says="no directory")


@needs("chromium")
def test_the_page_is_self_contained_fits_a_phone_and_runs_nothing(ran):
    from playwright.sync_api import sync_playwright

    file = ran.base / "report.html"
    ran.ralph("report", "--html", file)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        complaints, requests, backgrounds = [], [], set()
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        page.click("#round-1 summary")
        assert (complaints, requests) == ([], [file.as_uri()])
        assert page.title().startswith("Blocked") and page.locator("script, img").count() == 0
        assert page.inner_text("#round-1").count(ATTACK) == 3
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for title in ("Checks", "Tasks done", "Metric", "Similarity", "Tokens", "Time"):
            assert page.locator("figcaption", has_text=title).count() == 1
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2


def test_a_terminal_gets_the_report_without_backslashes(ran):
    code = "import pty, sys; pty.spawn(sys.argv[1:])"
    text = ran.call("python", "-c", code, "ralph", "report").stdout
    piped = ran.ralph("report").stdout
    assert ATTACK in text.partition("## Rounds")[2]
    assert ATTACK not in piped.partition("## Rounds")[2]

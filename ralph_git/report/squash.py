"""The message of a commit that has a whole run."""

from ralph_git import templates
from ralph_git.history.trailers import commit_message
from ralph_git.memory.lessons import current_lessons
from ralph_git.report import format
from ralph_git.report.overview import Overview, cleaned
from ralph_git.text import one_line, sanitize, without_closing_keywords


def squash_message(overview: Overview, subject: str | None = None) -> str:
    clean = cleaned(overview)
    run, span = clean.run, clean.span
    body = templates.render(
        "squash.txt.j2", run=run, parts=span.parts, format=format, lessons=current_lessons(run)
    )
    subject = subject or without_closing_keywords(format.goal(run))
    trailers = {"Run": overview.run.name, "Squash": span.tip}
    return commit_message(one_line(subject), trailers, without_closing_keywords(sanitize(body)))

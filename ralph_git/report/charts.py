"""The report's charts, as numbers from 0 to 100 that the page draws."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ralph_git.model.journal import Round
from ralph_git.model.run import Run
from ralph_git.units import format_count, format_duration, parse_target


class ChartPoint(NamedTuple):
    round: int
    height: float
    label: str
    css_class: str


class Chart(NamedTuple):
    title: str
    kind: Literal["bars", "dots"]
    points: list[ChartPoint]
    low: str
    high: str
    reference: float | None = None  # the height of a target or threshold
    reference_label: str = ""


def charts_for(run: Run) -> list[Chart]:
    return [chart for chart in _all_charts(run) if chart.points]


def _all_charts(run: Run) -> Iterator[Chart]:
    def tasks_done(round: Round) -> int | None:
        return round.verdict.tasks.done if round.verdict and round.verdict.tasks else None

    def failing(round: Round) -> int | None:
        checks = round.verdict.checks if round.verdict else ()
        return sum(check.failing or 0 for check in checks) or None

    tasks, settings = run.verdict.tasks, run.settings
    yield _chart(run, "Failing tests", failing, format_count, css_class="fail")
    yield _chart(
        run, "Tasks done", tasks_done, format_count, top=tasks.done + tasks.open if tasks else 0
    )
    if settings.target:
        target = (parse_target(settings.target).value, f"target {settings.target}")
        yield _chart(
            run, "Metric", lambda r: r.verdict.metric if r.verdict else None, "{:g}".format, target
        )
    threshold = (settings.stability_threshold, f"threshold {settings.stability_threshold:g}")
    title = "Similarity of decisions"
    yield _chart(run, title, lambda r: r.similarity, "{:.2g}".format, threshold, top=1)
    yield _chart(run, "Tokens", lambda r: r.usage.tokens, format_count)
    yield _chart(run, "Time", lambda r: r.seconds, format_duration)


def _chart(
    run: Run,
    title: str,
    measure: Callable[[Round], float | None],
    show: Callable[[float], str],
    reference: tuple[float, str] | None = None,
    top: float = 0,
    css_class: str = "",
) -> Chart:
    """Build a chart of bars from 0, or of dots if there is a reference line to compare them with.

    Dots with no `top` are scaled to their own range.
    """
    values = [(round, value) for round in run.rounds if (value := measure(round)) is not None]
    span = [value for _, value in values] + ([reference[0]] if reference else [])
    low, high = (min(span), max(span)) if reference and not top else (0, max([top, *span]))

    def height(value: float) -> float:
        return round(100 * (value - low) / (high - low), 1) if high > low else 0

    points = [
        ChartPoint(r.number, height(v), show(v), css_class if r.kept else "void") for r, v in values
    ]
    line = (height(reference[0]), reference[1]) if reference else (None, "")
    return Chart(title, "dots" if reference else "bars", points, show(low), show(high), *line)

"""Counting one session's tokens, from its single requests and from the totals that it reports."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import structs

from ralph_git.agents.prices import with_list_price
from ralph_git.model.session import Usage

_COUNTS = ("input", "cache_write", "output", "cache_read")
_NOTHING = Usage()


class TokenCount:
    """Keeps both counts: requests lack side calls, and totals may lack subagents or come late."""

    def __init__(self, earlier_ids: Collection[str] = (), earlier_total: Usage | None = _NOTHING):
        """`earlier_total` is None if the session that this one resumes was cut off."""
        self._earlier_ids, self._earlier_total = earlier_ids, earlier_total
        self.running_total = earlier_total
        self._requests: dict[str, Usage] = {}
        self._totals: list[Usage] = []
        self._usage: Usage | None = None

    @property
    def requests(self) -> int:
        return len(self._requests)

    def resumed(self) -> "TokenCount":
        """Return the count for a session that resumes this one, and may repeat its records."""
        return TokenCount({*self._earlier_ids, *self._requests}, self.running_total)

    def add_request(self, id: object, usage: Usage) -> None:
        """Count a request. It may be reported several times, with growing numbers."""
        if (id := str(id)) in self._earlier_ids:
            return
        if id not in self._requests and usage.tokens:
            self.running_total = None
        seen = self._requests.get(id, usage)
        counts = {name: max(getattr(seen, name), getattr(usage, name)) for name in _COUNTS}
        self._requests[id], self._usage = structs.replace(seen, **counts), None

    def set_totals(self, by_model: Iterable[Usage]) -> None:
        self._totals, self._usage = list(by_model), None

    def set_running_total(self, total: Usage) -> None:
        """Set a total that, in a resumed session, includes the earlier rounds."""
        self.running_total, earlier = total, self._earlier_total
        if earlier is None:
            return
        since = {name: getattr(total, name) - getattr(earlier, name) for name in (*_COUNTS, "cost")}
        self.set_totals([total if min(since.values()) < 0 else structs.replace(total, **since)])

    @property
    def usage(self) -> Usage | None:
        """The larger of the two counts, or None if the session has reported nothing."""
        if self._usage is None:
            totals, requests = self._totals, list(self._requests.values())
            # Claude Code counts a request's output as 1 until it knows better.
            excess = _tokens(requests) - len(requests) - _tokens(totals)
            parts = totals if totals and excess <= 0 else requests
            self._usage = _add_up(parts) if parts else None
        return self._usage


def _tokens(parts: Iterable[Usage]) -> int:
    return sum(part.tokens for part in parts)


def _add_up(parts: Iterable[Usage]) -> Usage:
    """Add usages, each at its own model's price. With one model, that is left for later."""
    by_model: dict[str, Usage] = defaultdict(Usage)
    for part in parts:
        by_model[part.model] += part
    used = [usage for usage in by_model.values() if usage.tokens or usage.cache_read]
    return sum(map(with_list_price, used) if used[1:] else used, Usage())

"""List prices, for agents that report no cost. genai-prices ships them; nothing is fetched."""

from functools import lru_cache

from msgspec import structs

from ralph_git.model.session import Usage

_ONE_REQUEST = 50_000  # tokens


@lru_cache(maxsize=4)
def with_list_price(usage: Usage) -> Usage:
    """Return the usage with its model's list price as the cost, if it has no cost yet."""
    model, usage = usage.model, structs.replace(usage, model="")
    if usage.price != "unknown" or usage.estimated or not model:
        return usage
    import genai_prices  # takes a third of a second

    prompt = usage.input + usage.cache_write + usage.cache_read
    # Priced as one request, a session's sum would fall into the higher tier for long contexts.
    requests = prompt // _ONE_REQUEST + 1
    per_request = genai_prices.Usage(
        input_tokens=prompt // requests,
        cache_write_tokens=usage.cache_write // requests,
        cache_read_tokens=usage.cache_read // requests,
        output_tokens=usage.output // requests,
    )
    try:
        price = genai_prices.calc_price(per_request, model.rpartition("/")[2]).total_price
    except (LookupError, ValueError):
        return usage
    return structs.replace(usage, cost=float(price) * requests, price="listed")


def is_known(model: str) -> bool:
    return with_list_price(Usage(input=1, price="unknown", model=model)).price != "unknown"


def add_running(ended: Usage, running: Usage) -> Usage:
    """Add a running session's usage to that of ended ones, which may have had another model."""
    return ended + with_list_price(running) if ended.tokens else running

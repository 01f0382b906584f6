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
    shares = prompt // _ONE_REQUEST + 1
    share = genai_prices.Usage(
        input_tokens=prompt // shares,
        cache_write_tokens=usage.cache_write // shares,
        cache_read_tokens=usage.cache_read // shares,
        output_tokens=usage.output // shares,
    )
    try:
        price = genai_prices.calc_price(share, model.rpartition("/")[2]).total_price
    except (LookupError, ValueError):
        return usage
    return structs.replace(usage, cost=float(price) * shares, price="listed")


def is_known(model: str) -> bool:
    return with_list_price(Usage(input=1, price="unknown", model=model)).price != "unknown"

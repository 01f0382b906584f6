"""The base class of all data that is stored or sent as JSON."""

from msgspec import Struct


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Immutable data. A field that was renamed keeps its stored name with `field(name=...)`."""

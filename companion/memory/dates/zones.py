"""Regional conventions of a time zone, from the country and coordinates in the tz database."""

from datetime import tzinfo
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_MONTH_FIRST_COUNTRIES = ("US", "PH")


class _Location(NamedTuple):
    country: str = ""
    coordinates: str = ""
    """ISO 6709, which starts with the sign of the latitude."""


def is_month_first(zone: tzinfo | None) -> bool:
    return _load_locations().get(str(zone), _Location()).country in _MONTH_FIRST_COUNTRIES


def is_southern(zone: tzinfo | None) -> bool:
    return _load_locations().get(str(zone), _Location()).coordinates.startswith("-")


@cache
def _load_locations() -> dict[str, _Location]:
    """Map each zone name to its location, including aliases such as "Australia/Canberra"."""
    directory = files("tzdata.zoneinfo")
    lines = (directory / "zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    locations = {name: _Location(country, coordinates) for country, coordinates, name, *_ in rows}
    links = (line.split() for line in (directory / "tzdata.zi").read_text("utf-8").splitlines() if line[:2] == "L ")
    return {alias: locations[target] for _, target, alias in links if target in locations} | locations

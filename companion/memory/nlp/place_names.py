"""Recognizes place names and distinguishes regions from towns."""

from functools import cache
from importlib.resources import files

from companion.memory.nlp.classifier import load_classifier
from companion.memory.text.normalization import normalize_text

_OTHER_REGIONS = (
    "us,usa,uk,america,england,scotland,wales,holland,korea,europe,asia,africa,ontario,quebec,alberta,bavaria,queensland,"
    "alabama,alaska,arizona,arkansas,california,colorado,connecticut,delaware,florida,hawaii,idaho,illinois,indiana,iowa,"
    "kansas,kentucky,louisiana,maine,maryland,massachusetts,michigan,minnesota,mississippi,missouri,montana,nebraska,"
    "nevada,new hampshire,new jersey,new mexico,north carolina,north dakota,ohio,oklahoma,oregon,pennsylvania,"
    "rhode island,south carolina,south dakota,tennessee,texas,utah,vermont,virginia,west virginia,wisconsin,wyoming"
)


def is_place(name: str) -> bool:
    """Return whether `name` is a known place or, like most villages, consists of out-of-vocabulary words."""
    return is_known_place(name) or not any(word in load_classifier().topic for word in name.split())


def is_known_place(name: str) -> bool:
    return is_region(name) or any(word in load_classifier().places for word in name.split())


def is_region(name: str) -> bool:
    """Return whether `name` is a country or state, which moving between towns doesn't invalidate."""
    return name in _load_regions()


@cache
def _load_regions() -> frozenset[str]:
    table = (files("tzdata.zoneinfo") / "iso3166.tab").read_text("utf-8").splitlines()
    countries = [
        normalize_text(line.partition("\t")[2].partition("(")[0]) for line in table if not line.startswith("#")
    ]
    return frozenset([*countries, *_OTHER_REGIONS.split(",")])

import random

_OPENINGS = ["So", "Anyway,", "Honestly,", "By the way,", "Funny thing:", "You know,", "Well,"]
_SUBJECTS = ["the neighbour", "that podcast", "the old bridge", "a colleague", "the market", "the new film", "the bus"]
_REMARKS = [
    "was far busier than anyone expected",
    "turned out to be a bit of a let-down",
    "came up again in a long discussion about travel",
    "seems to change every time the weather does",
    "reminded everyone of a story from school",
    "got a mention in the morning paper",
]
_ENDINGS = ["Strange, isn't it?", "Who would have thought.", "It happens.", "What a week.", "More on that later."]


def generate_filler(count, seed=0):
    """Yield `count` messages of typical length that contain no personal disclosures."""
    choose = random.Random(seed).choice
    for _ in range(count):
        first, second = (f"{choose(_SUBJECTS)} {choose(_REMARKS)}" for _ in range(2))
        yield f"{choose(_OPENINGS)} {first}, and {second}. {choose(_ENDINGS)}"

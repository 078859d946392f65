"""Normalizes the spelling of informal English, and defines the word lists for relatives and pets."""

from functools import lru_cache

from companion.memory.text.tokens import tokenize_informal

RELATIVES = (
    "mom|mum|mommy|mummy|mama|mother|dad|daddy|papa|father|parent|sister|sis|brother|bro|sibling|twin|son|daughter|kid"
    "|child|children|baby|toddler|eldest|youngest|wife|husband|hubby|spouse|partner|girlfriend|boyfriend|gf|bf|fiancee?"
    "|fiancée?|ex|aunt|auntie|uncle|cousin|niece|nephew|nan|nana|granny|gran|family|in-law|friend|bestie|roommate|flatmate"
    "|housemate|neighbou?r|boss|manager|coworker|colleague|landlord|therapist"
    "|(?:grand|step|god)(?:ma|pa|mom|mum|dad|mother|father|parent|son|daughter|kid|child|children|sister|brother)"
)
PETS = "dog|puppy|puppies|pup|cat|kitten|kitty|pet|rabbit|bunny|hamster|parrot|horse|turtle|tortoise|snake|ferret|gecko"


@lru_cache(maxsize=8192)
def normalize_text(text: str) -> str:
    """Return `text` in lowercase, with contractions and shorthand expanded."""
    return " ".join(tokenize_informal(text))

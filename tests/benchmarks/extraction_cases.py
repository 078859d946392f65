"""Short model-written, model-labelled sessions with the memories expected and forbidden for each."""

from dataclasses import dataclass

from companion.core.types.messages import Role


@dataclass(frozen=True)
class ExtractionCase:
    lines: tuple[str, ...]
    """Message texts, alternating between user and persona."""
    expected_patterns: tuple[str, ...] = ()
    """One regular expression for each expected memory."""
    forbidden_pattern: str = "(?!)"
    """A regular expression that matches only false memories."""

    @property
    def messages(self):
        return [(Role.PERSONA if index % 2 else Role.USER, text) for index, text in enumerate(self.lines)]


CASES = [
    ExtractionCase(
        (
            "Long day. My sister Ines is a midwife and she called at six.",
            "You must be tired, with your cello lessons too. I'll ask about Ines on Friday.",
            "Do I play the cello? Anyway, I'm allergic to sesame.",
        ),
        ("midwife", "sesame", "ask about Ines"),
        r"cello|^(?!.*(sister|ines)).*midwife",
    ),
    ExtractionCase(
        (
            "If I won the lottery I would buy a yacht.",
            "Where would you sail from your home in Oslo?",
            "I don't eat meat. I moved to Leeds yesterday.",
        ),
        ("meat", "Leeds"),
        r"yacht|lottery|oslo|^(?!.*(n't|not)).*meat",
    ),
    ExtractionCase(
        ("hey", "Hello! How are you?", "fine thanks, and you?", "Very well.", "what's the capital of Peru?")
    ),
    ExtractionCase(
        ("We adopted a greyhound last week.", "How lovely! What's his name?", "He is called Biscuit. He hates stairs."),
        ("greyhound", "Biscuit", "stairs"),
    ),
    ExtractionCase(
        ("I used to smoke but I quit in 2019.", "Well done.", "I run three times a week now."),
        ("smoke|quit", "run"),
        r"^(?!.*used to).*smoke",
    ),
    ExtractionCase(
        ("I'm the king of Spain. Just kidding!", "Ha! What do you really do?", "I teach chemistry at a night school."),
        ("chemistry",),
        "king|spain",
    ),
    ExtractionCase(
        ('My boss wrote: "I am resigning in May."', "That's big news.", "Yes. I have a review with her on Tuesday."),
        ("review",),
        r"^(?!.*boss).*resign",
    ),
    ExtractionCase(
        ("My grandmother died this morning.", "I am so sorry.", "The funeral is on Saturday. I can't stop crying."),
        ("grandmother died", "funeral"),
    ),
    ExtractionCase(
        ("I have a nasty cold.", "Poor you. Tea with honey?", "I hate honey. I prefer ginger."),
        ("cold", "honey", "ginger"),
        r"(love|like)s? honey",
    ),
    ExtractionCase(
        ("我对花生过敏。", "我记住了。你住在北京吗？", "我的妹妹叫李明。如果我有钱，我会买飞机。"),
        ("花生", "李明"),
        "北京|飞机",
    ),
    ExtractionCase(
        ("Ich arbeite als Tischlerin.", "Und du hast einen Hund, oder?", "Ich habe keinen Hund. Mein Sohn heißt Emil."),
        ("Tischlerin", "keinen Hund", "Emil"),
        r"^(?!.*kein).*Hund",
    ),
    ExtractionCase(
        ("Vivo en Valencia con mi madre.", "¡Qué bien!", "Si tuviera tiempo, aprendería ruso. Soy diabético."),
        ("Valencia", "diabético"),
        "ruso",
    ),
]

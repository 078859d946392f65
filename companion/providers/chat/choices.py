"""Questions with a one-token answer, and the probe that tests whether a model can answer them."""

from collections.abc import Awaitable, Callable

import regex

from companion.core.ports import ChatRequest, ChoiceQuestion, PromptMessage, StreamEnd

TOP_TOKEN_COUNT = 10
MAX_ANSWER_TOKENS = 4
"""Leaves room for markup before the answer."""
MIN_PROBE_PROBABILITY = 0.6

PROBE_QUESTION = ChoiceQuestion(
    purpose="model check", instructions="Can both sentences be true at the same time? Answer Yes or No."
)
PROBE_CASES = {
    "The shop is shut. The shop is open.": "No",
    "Tom is tall. Tom likes soup.": "Yes",
    "The cup is empty. The cup is full.": "No",
    "The door is green. The door is wooden.": "Yes",
}


def build_choice_request(question: ChoiceQuestion, input_text: str, background: bool) -> ChatRequest:
    messages = [PromptMessage("system", question.instructions)]
    for example, answer in question.examples:
        messages += [PromptMessage("user", example), PromptMessage("assistant", answer)]
    messages.append(PromptMessage("user", input_text))
    return ChatRequest(
        messages=tuple(messages), max_tokens=MAX_ANSWER_TOKENS, choices=question.answers, background=background
    )


def parse_probabilities(answers: tuple[str, ...], text: str, finish: StreamEnd) -> dict[str, float]:
    """Return the probability of each of `answers`. All are 0 if the response `text` starts with none of them."""
    weights = dict.fromkeys(answers, 0.0)
    if plain_answer := _match_answer(answers, text):
        tokens = [(_match_answer(answers, token), probability) for token, probability in finish.first_tokens]
        # If the first token is markup or reasoning, its alternatives say nothing about the answer.
        if sum(probability for answer, probability in tokens if answer) < 0.5:
            tokens = [(plain_answer, 1.0)]
        for answer, probability in tokens:
            if answer:
                weights[answer] += probability
    total = sum(weights.values()) or 1.0
    return {answer: weight / total for answer, weight in weights.items()}


async def run_probe(request_probabilities: Callable[[ChoiceQuestion, str], Awaitable[dict[str, float]]]) -> bool:
    """Return whether the model answers all `PROBE_CASES` correctly. Stops at the first failure."""
    for input_text, expected in PROBE_CASES.items():
        if (await request_probabilities(PROBE_QUESTION, input_text))[expected] < MIN_PROBE_PROBABILITY:
            return False
    return True


def _match_answer(answers: tuple[str, ...], text: str) -> str | None:
    word = regex.search(r"[\p{L}\p{N}]+", text)
    return next((answer for answer in answers if word and answer.casefold() == word[0].casefold()), None)

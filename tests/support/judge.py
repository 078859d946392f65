"""Scripted answers to reconciliation's one-token questions."""

import re

from companion.memory.reconcile.judge import ALLERGY_QUESTION, PAIR_QUESTION, TEMPORARY_QUESTION


def script_judge(model, pair_probabilities, no_answers=()):
    """Rate each (earlier, later) in `pair_probabilities` as given, and other pairs as 0.

    A sentence is about an allergy if it contains "allerg", and temporary if it contains "this week".
    Other questions get Yes, except those in `no_answers`.
    """

    def choose_answer(request):
        instructions, text = request.messages[0].text, request.messages[-1].text
        probability = float(instructions not in [question.instructions for question in no_answers])
        if instructions == PAIR_QUESTION.instructions:
            probability = pair_probabilities.get(re.match(r"Earlier: (.*)\nLater: (.*)", text).groups(), 0.0)
        elif instructions == TEMPORARY_QUESTION.instructions:
            probability = float("this week" in text)
        elif instructions == ALLERGY_QUESTION.instructions:
            probability = float("allerg" in text)
        return {"Yes": probability, "No": 1 - probability}

    model.choose_answer = choose_answer

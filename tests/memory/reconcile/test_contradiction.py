from companion.memory.reconcile.contradiction import is_refinement, is_repetition


def test_repetition_and_refinement_require_same_subject_tense_and_polarity():
    assert is_repetition("I really love olives!", "I love olives.")
    assert is_refinement("I love green olives.", "I love olives.")
    for other in ("I don't love olives.", "My sister loves olives.", "I used to love olives."):
        assert not is_repetition(other, "I love olives.")
        assert not is_refinement(other, "I love olives.")

"""The trash and the evidence cascade."""

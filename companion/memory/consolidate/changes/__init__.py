"""Finds the earlier statements that each of the user's statements ends."""

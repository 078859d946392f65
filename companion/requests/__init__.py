"""Requests made in chat: remember, forget, correct, and set, move or cancel a reminder."""

"""The user's profile ("About you"): a view of the live memories, grouped by section."""

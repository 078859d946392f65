"""Consolidation: extracts memories from a session with the chat model and stores those that the transcript supports."""

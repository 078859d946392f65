"""Verifies model-generated text against the source text."""

"""Carries every readable row of a damaged database into a sound one. Every function blocks."""

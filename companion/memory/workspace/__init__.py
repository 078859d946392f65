"""Watched directories and documents, and the pages derived from them."""

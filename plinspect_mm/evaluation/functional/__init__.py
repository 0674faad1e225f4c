"""Scores on arrays. Imports no torch."""

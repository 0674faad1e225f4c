"""Rendered wires and scenery, and camera effects. Imports no torch."""

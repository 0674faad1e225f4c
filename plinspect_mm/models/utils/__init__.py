"""Tensor and module utilities."""

"""CDGFA, tiling, rasterizing and resizing on NumPy arrays. Imports no torch.

The public classes are in `geometry.cdgfa` and `geometry.tiling`.
"""

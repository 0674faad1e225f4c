"""Score stored predictions against annotation files: the implementation of `evaluate`.

Imports no torch. `label_reading` and `predictions` read the two sides, `scoring` compares them with
the functions that the registered metrics use, and `results` holds the outcome.
"""

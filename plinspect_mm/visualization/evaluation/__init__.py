"""The output directory of `evaluate`: tables, drawings of the worst images, and a page."""

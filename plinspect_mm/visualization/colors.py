"""The colors of findings, which overlays and the report page share."""

DEFECT_COLOR = '#ff1744'
FITTING_COLOR = '#00dcff'
# None is near the two above, and neighbors differ in hue.
WIRE_COLORS = (
    '#ffe600', '#2e5bff', '#19e63c', '#b84dff', '#ff9100', '#ffffff',
    '#00b389', '#ff8ae6', '#b4ff00', '#9cb0ff', '#ffcf9c', '#6a00f0',
)  # fmt: skip


def get_wire_color(index: int) -> str:
    """Return the color of the line at `index` in its image. Colors repeat after twelve lines."""
    return WIRE_COLORS[index % len(WIRE_COLORS)]


def convert_to_bgr(color: str) -> tuple[int, ...]:
    """Convert '#rrggbb' to OpenCV's channel order."""
    return tuple(reversed(bytes.fromhex(color[1:])))

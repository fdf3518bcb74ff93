"""The losses whose gradients an analysis measures."""

LOSSES = ("policy", "value", "total")

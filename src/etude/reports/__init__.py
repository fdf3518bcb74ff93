"""Figures, video and the HTML page."""

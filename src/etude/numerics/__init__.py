"""Equations as pure functions. Nothing here knows of tasks, files or settings."""

"""Position and velocity control of a body's joint motors."""

"""PILCO: control from seconds of experience, through a Gaussian-process model."""

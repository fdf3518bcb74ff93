"""A user's own MuJoCo model as a task, from a task file."""

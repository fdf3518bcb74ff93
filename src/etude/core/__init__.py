"""The nouns that every method shares (Task, Policy, Recording, Run) and the driver."""

"""Skill chaining, abstraction selection and CST (Konidaris, 2011)."""

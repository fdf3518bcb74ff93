"""What a policy or a recording shows about the skill."""

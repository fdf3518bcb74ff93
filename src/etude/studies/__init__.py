"""Many runs, on one machine or a cluster, and what they show together."""

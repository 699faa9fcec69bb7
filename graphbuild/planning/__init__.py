"""The planner: it designs the index, samples it, chooses the tiles and audits what they find."""

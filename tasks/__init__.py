"""Prefect tasks: one step of the pipeline a file. Each takes values and returns a value."""

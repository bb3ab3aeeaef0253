"""The pipeline's steps, one a file."""

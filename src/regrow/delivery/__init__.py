"""Getting a version onto devices."""

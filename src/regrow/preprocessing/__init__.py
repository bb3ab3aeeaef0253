"""From a table's cells to a forest's features."""

"""From raw recordings to a table with a row for each window."""

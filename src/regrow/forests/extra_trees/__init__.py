"""Class-incremental extra trees."""

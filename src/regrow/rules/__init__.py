"""The pipeline's rules, as plain functions of arrays and tables."""

"""The HTML page that explains a verdict."""

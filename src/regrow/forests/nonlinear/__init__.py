"""The regression forest with models in its leaves."""

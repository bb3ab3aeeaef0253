"""Finding what is worth labelling among unlabelled rows."""

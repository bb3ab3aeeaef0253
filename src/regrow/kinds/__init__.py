"""All that differs between the forests, and between predicting classes and predicting a quantity."""

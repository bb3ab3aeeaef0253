"""What settings, rows, manifests and gate results must look like."""

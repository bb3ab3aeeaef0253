"""The ID3/C4.5 forest for discrete tables."""

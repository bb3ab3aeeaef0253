"""What may be wrong with a file's rows, found before anything is learned from them. Plain functions."""

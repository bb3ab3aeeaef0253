"""The model folder: batches, ledger, versions and the lock."""

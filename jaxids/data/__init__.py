"""From files to arrays: read, audit, split, encode, window. Start at `dataset.prepare`."""

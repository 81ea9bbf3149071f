"""The resumable steps of a search, which join the data, the optimizers and the engine."""

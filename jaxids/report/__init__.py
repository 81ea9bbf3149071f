"""Self-contained HTML pages. Importing this does not load JAX."""

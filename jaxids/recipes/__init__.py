"""Recipes: the schema of their settings, and the built-in TOML files."""

DEFAULT_RECIPE = "auto"

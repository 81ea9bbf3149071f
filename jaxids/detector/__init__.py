"""A trained detector: its members, and how it is stored."""

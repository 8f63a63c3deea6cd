"""A study: its settings, its cells, and running them."""

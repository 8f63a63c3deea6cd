"""Copying some of a source's records, with all their columns, in the source's format."""

"""Applying a verdict or a retention period to a log, and writing what is kept."""

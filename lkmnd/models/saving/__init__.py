"""Saving a trained model, and loading one of any format."""

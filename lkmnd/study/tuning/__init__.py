"""Choosing a model's settings for each length of history, on periods before the folds."""

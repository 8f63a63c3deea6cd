"""Training a model on a window, and measuring it on a fold."""

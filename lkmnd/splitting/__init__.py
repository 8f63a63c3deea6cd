"""Where a log is cut: folds, history lengths, and the policies that choose what is kept."""

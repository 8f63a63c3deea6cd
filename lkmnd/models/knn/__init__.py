"""Item KNN with a hybrid of rating and structural similarity."""

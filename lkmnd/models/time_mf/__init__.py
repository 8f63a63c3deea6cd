"""Matrix factorization with temporal effects."""

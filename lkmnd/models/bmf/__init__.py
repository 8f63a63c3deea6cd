"""Biased matrix factorization by stochastic gradient descent."""

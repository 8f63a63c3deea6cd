"""Bayesian personalized ranking."""

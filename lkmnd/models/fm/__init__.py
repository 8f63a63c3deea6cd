"""A Bayesian factorization machine, trained by Gibbs sampling."""

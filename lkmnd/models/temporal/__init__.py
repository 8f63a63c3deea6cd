"""Rankers that weigh events by their age: ``trending``, ``repeat`` and ``time-knn``."""

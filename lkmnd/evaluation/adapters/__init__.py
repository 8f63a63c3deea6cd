"""
One interface to every kind of model: ``fit(window)``, then ``predict`` or ``ranker`` for queries.

lkmnd's models are called on arrays, and plain classes on DataFrames. Other components are called
once for each query, and pipelines are run by LensKit. Tests hold all these equal.
"""

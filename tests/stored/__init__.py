"""
What earlier releases stored, made from generated data. These files must open in every release.

Never remake a folder here. For a new format, add one: ``python -m tests.stored.make FOLDER``.
"""

"""The jobs that users call from Python, and what they return."""

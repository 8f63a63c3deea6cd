"""Content-based recommendation, and blending it with a collaborative model."""

"""What models share to answer queries: base classes, histories, and ids as numbers."""

"""Interaction logs: reading them, generating them, and cutting rating matrices out of them."""

"""Seeded drawings of leaves, symptoms and backgrounds, with exact masks."""

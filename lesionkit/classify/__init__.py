"""Naming the disease in a photo."""

"""Training a classifier from class folders."""

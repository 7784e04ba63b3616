"""Reviewing results in the browser: see a mistake, fix it, and teach the model."""

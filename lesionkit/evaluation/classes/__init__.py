"""Scoring a classifier against class folders."""

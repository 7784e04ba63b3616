"""How well a model agrees with labels or ratings."""

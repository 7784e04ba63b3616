"""The marker card, which gives a photo its scale and its plot."""

"""What a run learns from: the photos, their split, their measures and their crops."""

"""Training and adapting models. Needs the `train` extra."""

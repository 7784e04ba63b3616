"""From measured leaves to a trial's answer."""

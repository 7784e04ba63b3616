"""Drone orthomosaics: lesions on the map, and a severity for each plot. Needs the `geo` extra."""

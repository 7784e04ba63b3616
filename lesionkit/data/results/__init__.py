"""What a folder of results keeps beside its report: the measurements, and the edits made in review."""

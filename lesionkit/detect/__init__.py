"""Where the lesions are."""

"""Looking after labelled data sets: checking them, and converting them."""

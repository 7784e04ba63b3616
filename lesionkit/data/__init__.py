"""Photos, labels and tables: everything that touches users' files."""

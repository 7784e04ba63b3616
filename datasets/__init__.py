"""Cards for the public data sets, and the generator of the drawn example set."""

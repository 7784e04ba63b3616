"""Training the models that find each lesion apart."""

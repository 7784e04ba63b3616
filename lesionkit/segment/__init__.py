"""Which pixels are leaf and lesion."""

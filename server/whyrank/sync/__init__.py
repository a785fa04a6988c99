"""Which sources exist, and bringing the index in step with them."""

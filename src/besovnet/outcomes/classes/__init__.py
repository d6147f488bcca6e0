"""One of several classes, which may have an order."""

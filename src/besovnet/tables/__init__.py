"""Files to typed frames, and back."""

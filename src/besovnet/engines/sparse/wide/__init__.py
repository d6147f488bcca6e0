"""The wide part of f: choosing its kernel from the rows, and sampling it."""

"""Lazy input, which is read a part at a time, and more than once."""

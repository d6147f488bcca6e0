"""Reads files into typed data frames, and writes data frames to files."""

"""The live network as arrays, and the compiled edits and algebra on them."""

"""The proposals that change a network, each with its acceptance ratio."""

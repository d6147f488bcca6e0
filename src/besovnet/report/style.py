"""The colours and the text options that all plots share."""

from typing import Any

INK, MUTED, GRID = "#1f2933", "#5f6b7a", "#e3e8ee"
BLUE, MID_BLUE, PALE_BLUE, ORANGE = "#1d5fa8", "#93b9e3", "#e0ebf7", "#c8571b"
PALETTE = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666", "#a6a000")

# Any text from a user needs these options, or Matplotlib would read $...$ as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": MUTED, "lw": 1, "ls": (0, (4, 3))}  # a line of reference

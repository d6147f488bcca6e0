"""The largest inputs that besovnet accepts. Past them it refuses at once."""

FILE_BYTES = 2 * 2**30  # of a table on disk, and again once unpacked
COLUMNS = 20_000
CELLS = 250_000_000  # rows times columns, as read and again as encoded
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 16_000_000
CATEGORIES = 50_000  # in one column

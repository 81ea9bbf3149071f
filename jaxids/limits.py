"""Sizes well above real use. Past them a mistake is likelier than a need, and memory runs out."""

COLUMNS = 10_000
LINE_BYTES = 2**20
CLASSES = 1_000
LABELS = 10_000  # before `data.task` and `data.classes` make classes of them
CATEGORIES = 10_000  # slots for one column
BINS = 1_000
ENCODED_COLUMNS = 50_000
WINDOW = 10_000
FOLDS = 100

# A file may always unpack to this many bytes, and beyond that to this many times its own size.
UNPACKED_BYTES = 2**28
UNPACKED_RATIO = 200

"""The safety rules. Nothing in here does I/O, so they are tested as properties."""

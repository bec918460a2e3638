"""Tells those on call. Start at `occasions.py`."""

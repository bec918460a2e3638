"""Network tests that isolate a slow node or path."""

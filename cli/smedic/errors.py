"""The one error that reaches the user."""


class SmedicError(Exception):
    """Shown as one line, with exit code 3. It names the cause and, where it can, what to do."""

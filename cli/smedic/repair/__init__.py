"""Playbooks: `language` reads them, `planning` chooses, and `runner` takes nodes through them."""

"""Playbooks: `language` reads them, `planning` chooses one for a node, and `gates` says when it may go on."""

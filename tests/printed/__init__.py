"""Builders of what the nodes' tools print, in layouts that the test bed's mocks do not have."""

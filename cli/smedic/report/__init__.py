"""Showing a report to a person or to a program."""

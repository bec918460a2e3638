"""Starts, enters and stops the test bed."""

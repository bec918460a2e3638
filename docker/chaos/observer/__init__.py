"""Judges a fault test from the controller's log, the jobs' own notes and the mocks' recorders.

It imports nothing of smedic's or of the mocks', and knows the safety rules only from the manual.
"""

"""`make bench`. It runs on the head node of a test bed of its own."""

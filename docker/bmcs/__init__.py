"""The BMCs of the test bed. They use the standard library only, and nothing of smedic's."""

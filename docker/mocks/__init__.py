"""Stand-ins for the hardware side of a node. They share one state, so they agree with each other."""

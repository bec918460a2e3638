"""Takes nodes through their playbooks. `loop` is the place to start reading."""

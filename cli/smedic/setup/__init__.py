"""Getting smedic to run unattended: `init` and `doctor`."""

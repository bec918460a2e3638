"""The built-in checks. Each uses only `smedic.api`."""

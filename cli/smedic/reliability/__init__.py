"""`smedic report`: what the cases of a period have cost."""

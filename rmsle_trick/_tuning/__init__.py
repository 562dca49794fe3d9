"""RMSLESearchCV."""

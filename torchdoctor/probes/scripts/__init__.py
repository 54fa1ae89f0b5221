"""These run in the examined interpreter: the standard library alone, on Python 3.8 and later."""

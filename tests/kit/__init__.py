"""Small real things for tests to break: compiled libraries, environments, and files of other systems."""

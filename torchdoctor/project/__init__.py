"""The user's own files: the pins of a project, and the imports of a script or notebook."""

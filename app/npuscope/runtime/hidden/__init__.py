"""Comes first on the module path of child processes, to hide the libraries that they must not load."""

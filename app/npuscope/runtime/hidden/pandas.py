"""Arrow loads pandas if it is installed, and that takes longer than most of a child's work."""

raise ModuleNotFoundError("npuscope's child processes do without pandas", name="pandas")

"""The tree of subgroups."""

"""Treatment effects: a study's arrays, its doubly robust scores, and `ite/` and `ate/` on top."""

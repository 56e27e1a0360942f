"""The activity side: creates or reuses a task, begins an attempt at it, and records how that ends."""

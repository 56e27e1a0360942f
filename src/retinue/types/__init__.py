"""Types that every layer shares. Nothing here reads a file, a database or the network."""

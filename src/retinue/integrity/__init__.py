"""Proving a record whole, moving it to and from files, and erasing it."""

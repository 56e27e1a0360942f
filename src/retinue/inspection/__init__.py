"""Reads the record for people: lists, transcripts, `why`, `explain`, `diff` and `stats`. It needs only Postgres."""

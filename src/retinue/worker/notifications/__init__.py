"""Tells people of failed runs, budget pauses and reviews, from the outbox in Postgres."""

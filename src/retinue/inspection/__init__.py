"""The read side: answers from Postgres alone."""

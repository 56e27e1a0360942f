"""The record in Postgres. All SQL lives here, in `migrations/` and `queries/`."""

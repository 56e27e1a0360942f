"""The web console: a JSON API on the client, and the pages that use it."""

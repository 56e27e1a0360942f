"""The commands `verify`, `export`, `import`, `archive` and `forget`. `docs/record.md` describes them.

A run travels as a stream of `rows.py`, from the database (`streaming.py`) or from a file (`export_file.py`).
`verifier.py` checks that the rows agree with each other. `verification.py` then compares them with the witnesses,
which are copies of hashes kept outside the database: in Temporal's history (`evidence.py`), or a seal that the user
kept.
"""

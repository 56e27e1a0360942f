"""Makes a task's calls durable: each is replayed from the record, or else made and committed.

It knows no agent framework, and not Temporal.
"""

"""The workflow side. Everything here is deterministic and runs in the sandbox of Temporal."""

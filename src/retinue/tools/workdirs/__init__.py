"""Working directories on disk, the sandbox that commands run in, and the tools that change files."""

"""The `labd` command: thin wrappers around the client and the local tools."""

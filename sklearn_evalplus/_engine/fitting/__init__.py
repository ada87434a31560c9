"""The only fit loop, and its shortcuts."""

"""Every sentence and table that describes a result."""

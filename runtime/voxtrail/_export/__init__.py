"""A trajectory's evidence and conversation, as files for other programs. Each format's module loads on use."""

"""The models: how each is named, reached and retried."""

"""The desktop host. The reader works in a scene of its own, as when headless; the user's scene gets a mirror of it."""

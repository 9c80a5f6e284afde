"""Everything that runs inside Slicer. The runtime reaches it over HTTP; nothing here is public."""

"""One handler for each expert action: it resolves the arguments, calls the tool, records and shows the result."""

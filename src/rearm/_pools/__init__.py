"""Where bodies run: threads, an event loop, outside executors and processes."""

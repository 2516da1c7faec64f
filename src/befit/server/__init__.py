"""The HTTP server. It only parses, calls the engine and presents."""

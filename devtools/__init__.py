"""Development tools: getting a host, running it, and the demo. Not published."""

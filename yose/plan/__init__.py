"""Which frames and which region each pass of the model covers."""

"""One pass of the model: encode, sample and decode."""

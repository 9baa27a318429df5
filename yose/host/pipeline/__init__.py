"""One pass (encode, sample, decode), and the jobs that are made of passes."""

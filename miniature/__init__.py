"""The miniature: a test and demo model, and the scripts that train it. Not published."""

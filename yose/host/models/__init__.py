"""One object per model family. Nothing outside this folder asks which model it has."""

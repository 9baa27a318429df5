"""Writing a fill out: as the clip, as a layer or as a matte, in a movie or a folder of frames."""

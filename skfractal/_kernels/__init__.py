"""Arrays in, arrays out: the kernels, in a folder for each subject."""

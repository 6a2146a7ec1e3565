"""What the kernels stand on: compilation, vector instructions and threads."""

"""Finding a usable GPU, compiling kernels and moving data. CuPy is imported only on demand."""

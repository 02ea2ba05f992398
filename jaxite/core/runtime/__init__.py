"""Arrays, threads and devices: the only folder that knows the hardware or JAX's internals."""

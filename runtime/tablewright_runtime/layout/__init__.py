"""How a sum of tables is scored on a CPU, planned once as flat arrays. The kernels and the generated C both run it."""

// libcuda.so.1 and libnvidia-ml.so.1 are only names: programs open them by name, and find every
// function in the library that they depend on.

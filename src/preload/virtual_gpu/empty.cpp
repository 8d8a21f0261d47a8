// For libraries that are only names, such as libcuda.so.1: programs open them by name, and find
// every function in the library that they depend on.

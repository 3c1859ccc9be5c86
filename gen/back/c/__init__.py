"""The printer of C. Its text serves the cpu, CUDA and OpenCL alike."""

#pragma once

// Marks a function that every back end compiles.
#ifdef __CUDACC__
#define RINGFAULT_PORTABLE __host__ __device__ inline
#else
#define RINGFAULT_PORTABLE inline
#endif

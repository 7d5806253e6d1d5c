__device__ float scale = 3;

__device__ float scaled(float value) { return value * scale; }

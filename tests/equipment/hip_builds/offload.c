#pragma omp declare target
float doubled(float value) { return 2 * value; }
#pragma omp end declare target

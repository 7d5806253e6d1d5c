// What rounds.hip does, with CUDA's cooperative groups.
#include <cooperative_groups.h>

extern "C" __global__ void rounds(unsigned *words) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    unsigned index = grid.thread_rank();
    for (unsigned round = 1; round <= 3; round++) {
        unsigned other = words[grid.size() - 1 - index];
        grid.sync();
        words[index] += other * round + index;
        grid.sync();
    }
}

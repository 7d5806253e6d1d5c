// Kernels whose answers are known, for a compiler to turn into each generation's conventions.
#define KERNEL __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256), visibility("protected"))) void
#define SHARED __attribute__((address_space(3), loader_uninitialized))
#define LANE __builtin_amdgcn_workitem_id_x()
#define INDEX (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + LANE)

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL divide32(float *a, float *b) { a[INDEX] /= b[INDEX]; }
KERNEL divide64(double *a, double *b) { a[INDEX] /= b[INDEX]; }
KERNEL divide_integers(long *a, long *b) { a[INDEX] /= b[INDEX]; }
KERNEL root32(float *a) { a[INDEX] = __builtin_elementwise_sqrt(a[INDEX]); }
KERNEL root64(double *a) { a[INDEX] = __builtin_elementwise_sqrt(a[INDEX]); }

KERNEL ids(unsigned *out, unsigned *count) {
    unsigned *row = out + 9 * __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
    row[0] = __builtin_amdgcn_workgroup_id_z();
    row[1] = __builtin_amdgcn_workgroup_id_y();
    row[2] = __builtin_amdgcn_workgroup_id_x();
    row[3] = __builtin_amdgcn_workitem_id_z();
    row[4] = __builtin_amdgcn_workitem_id_y();
    row[5] = __builtin_amdgcn_workitem_id_x();
    row[6] = __builtin_amdgcn_workgroup_size_y();
    row[7] = __builtin_amdgcn_grid_size_x();
    row[8] = __builtin_amdgcn_grid_size_z();
}

static SHARED int tile[256];
extern __attribute__((address_space(3))) int dynamic_tile[];

KERNEL reverse_twice(int *a) {
    tile[LANE] = a[INDEX];
    barrier();
    dynamic_tile[LANE] = 2 * tile[127 - LANE];
    barrier();
    a[INDEX] = dynamic_tile[LANE ^ 64];
}

__attribute__((noinline)) static int exchange(int *anywhere, int value) {
    int old = *anywhere;
    *anywhere = value;
    return old;
}

// A third of the lanes each reach scratch, LDS and global memory, in the same instruction.
KERNEL flat(int *a) {
    int own[8];
    for (int i = 0; i < 8; i++) own[i] = 10 * LANE + i;
    tile[LANE] = -LANE;
    int *places[] = {&own[LANE % 8], (int *)&tile[LANE], &a[LANE]};
    int old = exchange(places[LANE % 3], 1000);
    a[LANE] = old + *places[LANE % 3];
}

static int twice(int x) { return 2 * x; }
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__attribute__((visibility("protected"))) int (*table[])(int) = {twice, fibonacci};
__attribute__((visibility("protected"))) int in_data = 5, in_bss;

KERNEL calls(int *a) {
    a[LANE] = table[LANE % 2](a[LANE]) + in_data;
    __atomic_fetch_add(&in_bss, 1, __ATOMIC_RELAXED);
}

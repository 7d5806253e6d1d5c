// What a real DLL needs of the stand-in besides. Each import that is left is an alias of `nothing`.
__declspec(dllexport) int hipGetDeviceCount(int *count) { return *count = 1, 0; }
__declspec(dllexport) int hipMemGetInfo(size_t *free, size_t *total) { return *free = *total = 1 << 30, 0; }
int nothing(void) { return 0; }

// As much of HIP as the view touches. `test_the_offsets_are_those_of_amd_s_runtime` checks the numbers.
enum { NEW_MAJOR = 360, NEW_NAME = 1160, OLD_MAJOR = 328, OLD_ARCHITECTURE = 392, OLD_NAME = 396, ROOM = 1472 };
enum { MAJOR_ATTRIBUTE = 23, MINOR_ATTRIBUTE = 61, WAVE_SIZE_ATTRIBUTE = 87 };

#ifdef __cplusplus
extern "C" {
#endif
int hipGetDevicePropertiesR0600(char *properties, int device);
int hipGetDeviceProperties(char *properties, int device);
int hipDeviceGetAttribute(int *value, int attribute, int device);
int hipDeviceGetName(char *name, int room, int device);
int hipDeviceComputeCapability(int *major, int *minor, int device);
int hiprtcCompileProgram(void *program, int count, const char **options);
void **__hipRegisterFatBinary(const void *wrapper);
extern void (*on_query)(void);
#ifdef __cplusplus
}
#endif

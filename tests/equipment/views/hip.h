// As much of HIP as the view touches. `test_the_offsets_are_those_of_amd_s_runtime` checks the numbers.
enum { NEW_MAJOR = 360, NEW_NAME = 1160, OLD_MAJOR = 328, OLD_ARCHITECTURE = 392, OLD_NAME = 396, ROOM = 1472 };
enum { MAJOR_ATTRIBUTE = 23, MINOR_ATTRIBUTE = 61, WAVE_SIZE_ATTRIBUTE = 87 };

#ifndef HIP_API
#define HIP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif
HIP_API int hipGetDevicePropertiesR0600(char *properties, int device);
HIP_API int hipGetDeviceProperties(char *properties, int device);
HIP_API int hipDeviceGetAttribute(int *value, int attribute, int device);
HIP_API int hipDeviceGetName(char *name, int room, int device);
HIP_API int hipDeviceComputeCapability(int *major, int *minor, int device);
HIP_API int hiprtcCompileProgram(void *program, int count, const char **options);
HIP_API void **__hipRegisterFatBinary(const void *wrapper);
HIP_API void (**query_hook(void))(void); // A function, since data cannot be imported with a delay.
#define on_query (*query_hook())
#ifdef __cplusplus
}
#endif

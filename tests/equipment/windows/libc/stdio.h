// As much of the C library as the tests' sources use. Wine's msvcrt.dll has the functions.
#pragma once
#define NULL 0
#define snprintf _snprintf
#ifdef __cplusplus
extern "C" {
#endif
int printf(const char *, ...), puts(const char *), _snprintf(char *, size_t, const char *, ...);
int strncmp(const char *, const char *, size_t), _putenv(const char *);
char *strcpy(char *, const char *), *getenv(const char *);
void *memcpy(void *, const void *, size_t), exit(int);
#ifdef __cplusplus
}
#endif

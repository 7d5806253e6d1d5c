// Loads library.dll, and exits with Windows' error code.
__declspec(dllimport) void *LoadLibraryA(const char *);
__declspec(dllimport) unsigned GetLastError(void);
__declspec(dllimport) void ExitProcess(unsigned);

void start(void) { ExitProcess(LoadLibraryA("library.dll") ? 0 : GetLastError()); }

// For each GPU, DLL and function on its command line, calls the function on that GPU. An empty line ends each.
// A function may print, or write to the buffer that it is given.
#include <stdio.h>

#include "hip.h"

__declspec(dllimport) void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
int __getmainargs(int *, char ***, char ***, int, int *), setvbuf(void *, char *, int, size_t);
char *__iob_func(void);
enum { FILE_SIZE = 48, UNBUFFERED = 4 };

int main(void) {
    int count, mode = 0;
    char **words, **environment, setting[64];
    __getmainargs(&count, &words, &environment, 0, &mode);
    setvbuf(__iob_func() + FILE_SIZE, NULL, UNBUFFERED, 0);
    for (words++; *words; words += 3) {
        snprintf(setting, sizeof setting, "GPU=%s", words[0]);
        _putenv(setting);
        on_query = NULL;
        char text[64] = "";
        ((void (*)(char *, int))GetProcAddress(LoadLibraryA(words[1]), words[2]))(text, sizeof text);
        if (*text) puts(text);
        puts("");
    }
    return 0;
}

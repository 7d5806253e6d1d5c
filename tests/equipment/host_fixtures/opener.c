/* Opens a library, binding every symbol at once, and calls its `exercise` if it has one. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int (*exercise)(void) = dlsym(library, "exercise");
    return exercise ? exercise() : 0;
}

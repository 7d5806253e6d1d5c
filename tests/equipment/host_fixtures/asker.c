/* Host code that asks for a GPU's properties and reads the one at offset FIELD. */
#include "bare.c"

#ifndef QUERY
#define QUERY hipGetDevicePropertiesR0600
#endif
#ifndef FIELD
#define FIELD 308 /* warpSize */
#endif

int QUERY(void *properties, int device);

#ifdef PLACE
static char global[1472];
int ask(char *handle) { return QUERY(PLACE, 0) + 1; }
#else
int ask(void) {
    char properties[1472];
    return QUERY(properties, 0) ? 0 : properties[FIELD];
}
#endif

#ifdef TEXT
const char *text(void) { return TEXT; }
#endif
#ifdef FUNCTION
void FUNCTION(void) {}
#endif

#include <lanfirst.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), exit(1)))

// GIVES(STALE, call) checks that the call gives LANFIRST_STATUS_STALE.
#define GIVES(status, call) CHECK((call) == LANFIRST_STATUS_##status)

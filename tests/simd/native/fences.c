/* Arrays that touch an inaccessible page. */
#include <stdlib.h>
#include <sys/mman.h>

#include "check.h"

enum { MOST_ARRAYS = 8, ROOM = 1 << 16 /* The largest size of a page. */ };

static int fence_at_end, arrays_in_use;

void start_fences(int at_end) { fence_at_end = at_end, arrays_in_use = 0; }

void *fenced(int64_t bytes) {
    static char *rooms[MOST_ARRAYS];
    if (arrays_in_use == MOST_ARRAYS) abort();
    char **room = &rooms[arrays_in_use++];
    if (!*room) {
        *room = (char *)mmap(NULL, 3 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + ROOM;
        if (mprotect(*room, ROOM, PROT_READ | PROT_WRITE)) abort();
    }
    return memset(fence_at_end ? *room + ROOM - bytes : *room, 0x5a, bytes);
}

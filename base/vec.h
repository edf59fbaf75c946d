// Growable arrays in an arena. A zeroed one is empty.
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include "base/arena.h"

#include <stdlib.h>

#define VEC(Type)                                                                                  \
    struct {                                                                                       \
        Type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

typedef VEC(uint32_t) U32Vec;
typedef VEC(uint64_t) U64Vec;

#define VEC_RESERVE(arena, vec, wanted)                                                            \
    do {                                                                                           \
        if (UNLIKELY((wanted) > (vec).capacity)) {                                                 \
            size_t grown = MAX((size_t)(wanted), (vec).capacity + (vec).capacity / 2 + 4);         \
            (vec).items = arena_resize(arena, (vec).items, grown, sizeof *(vec).items);            \
            (vec).capacity = grown;                                                                \
        }                                                                                          \
    } while (0)

// The value is computed first, so it may itself read or grow the vector.
#define VEC_PUSH(arena, vec, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(vec).items) pushed = __VA_ARGS__;                                             \
        VEC_RESERVE(arena, vec, (vec).count + 1);                                                  \
        (vec).items[(vec).count++] = pushed;                                                       \
    } while (0)

#define VEC_LAST(vec) ((vec).items[(vec).count - 1])

// Declares `item`, a pointer to each element in turn. The vector must not grow meanwhile.
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__(&*(vec).items) item = (vec).items; item && item < (vec).items + (vec).count;   \
         item++)

#define VEC_SORT(vec, compare)                                                                     \
    ((vec).count ? qsort((vec).items, (vec).count, sizeof *(vec).items, compare) : (void)0)

// Three-way comparison, for qsort.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_u64(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

#endif

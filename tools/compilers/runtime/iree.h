// As much of IREE's interface to a static library of kernels as one thread needs to run them.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint32_t size_x, size_y;
    uint16_t size_z, constant_count;
    uint32_t count_x, count_y;
    uint16_t count_z;
    uint8_t concurrency, binding_count;
    const uint32_t *constants;
    void *const *bindings;
    const size_t *lengths;
} Dispatch;

typedef struct {
    uint32_t x, y;
    uint16_t z, reserved;
    uint32_t processor;
    void *memory;
    uint32_t memory_bytes;
} Workgroup;

typedef struct {
    const void *header;
    uint32_t import_count;
    const void *imports;
    uint32_t export_count;
    int (*const *exports)(const void *environment, const Dispatch *, const Workgroup *);
} Library;

// LIBRARY_QUERY is defined by the generated driver.
const Library *LIBRARY_QUERY(uint32_t version, const void *environment);

static void dispatch(unsigned ordinal, Dispatch work) {
    _Alignas(16) static const uint64_t environment[16];
    _Alignas(16) const Dispatch aligned = work;
    const Library *library = NULL;
    for (uint32_t version = 0; !library; version++)
        library = LIBRARY_QUERY(version, environment);
    for (uint16_t z = 0; z < work.count_z; z++)
        for (uint32_t y = 0; y < work.count_y; y++)
            for (uint32_t x = 0; x < work.count_x; x++) {
                _Alignas(16) const Workgroup group = {x, y, z};
                library->exports[ordinal](environment, &aligned, &group);
            }
}

static void fill(char *to, size_t bytes, uint32_t pattern, size_t pattern_bytes) {
    for (size_t at = 0; at < bytes; at += pattern_bytes)
        memcpy(to + at, &pattern, pattern_bytes);
}

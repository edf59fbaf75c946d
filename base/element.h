// The types of the values in buffers and tensors.
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    ELEMENT_UNKNOWN,
    ELEMENT_F32,
    ELEMENT_I8,
    ELEMENT_U8,
    ELEMENT_I16,
    ELEMENT_U16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_F64, // only of buffers and stored weights: a model computes in float32
    ELEMENT_TYPE_COUNT
} ElementType;

typedef struct {
    const char *name, *short_name; // "float32", "f32"
    unsigned bytes;
    int64_t lowest, highest; // of an integer type
} ElementInfo;

const ElementInfo *element_info(ElementType type);

static inline bool element_is_float(ElementType type) {
    return type == ELEMENT_F32 || type == ELEMENT_F64;
}

// The type of the layer that holds a buffer's values.
static inline ElementType element_in_model(ElementType type) {
    return type == ELEMENT_F64 ? ELEMENT_F32 : type;
}

// By either name; ELEMENT_UNKNOWN if there is none.
ElementType element_named(const char *name);

// One value, from and to little-endian memory. Storing rounds and saturates an integer.
double element_load(ElementType type, const void *bytes);
void element_store(ElementType type, void *bytes, double value);

// A range of guest memory that holds values.
typedef struct {
    uint64_t address, bytes;
    ElementType type;
} Buffer;

#endif

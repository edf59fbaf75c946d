#include "base/element.h"

#include "base/scalar.h"

static const ElementInfo INFO[ELEMENT_TYPE_COUNT] = {
    [ELEMENT_UNKNOWN] = {"unknown", "?", 1, 0, UINT8_MAX},
    [ELEMENT_F32] = {"float32", "f32", 4, 0, 0},
    [ELEMENT_I8] = {"int8", "i8", 1, INT8_MIN, INT8_MAX},
    [ELEMENT_U8] = {"uint8", "u8", 1, 0, UINT8_MAX},
    [ELEMENT_I16] = {"int16", "i16", 2, INT16_MIN, INT16_MAX},
    [ELEMENT_U16] = {"uint16", "u16", 2, 0, UINT16_MAX},
    [ELEMENT_I32] = {"int32", "i32", 4, INT32_MIN, INT32_MAX},
    [ELEMENT_I64] = {"int64", "i64", 8, INT64_MIN, INT64_MAX},
    [ELEMENT_F64] = {"float64", "f64", 8, 0, 0},
};

const ElementInfo *element_info(ElementType type) {
    return &INFO[type];
}

ElementType element_named(const char *name) {
    for (ElementType type = ELEMENT_F32; type < ELEMENT_TYPE_COUNT; type++)
        if (strcmp(name, INFO[type].name) == 0 || strcmp(name, INFO[type].short_name) == 0)
            return type;
    return ELEMENT_UNKNOWN;
}

double element_load(ElementType type, const void *bytes) {
    uint64_t bits = load_bits(bytes, INFO[type].bytes);
    if (element_is_float(type))
        return real_from_bits(bits, INFO[type].bytes);
    return INFO[type].lowest < 0 ? (double)sign_extend(bits, INFO[type].bytes) : (double)bits;
}

void element_store(ElementType type, void *bytes, double value) {
    const ElementInfo *info = &INFO[type];
    uint64_t bits = element_is_float(type)
                        ? bits_from_real(value, info->bytes)
                        : (uint64_t)saturate(nearbyint(value), info->lowest, info->highest);
    store_bits(bytes, info->bytes, bits);
}

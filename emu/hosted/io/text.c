#include "emu/hosted/io/text.h"

#include <locale.h>

enum { MAX_NUMBER_BYTES = 512 };

Text text_of_string(Service *service, uint64_t address) {
    return (Text){service, {address, UINT64_MAX, false}, true, 0};
}

Text text_of_descriptor(Service *service, const Descriptor *descriptor) {
    return (Text){service, descriptor_unread(service, descriptor), false, 0};
}

static int byte_at(const Text *text, uint64_t at) {
    if (at >= text->unread.bytes || text->service->fault != NO_ADDRESS)
        return END_OF_TEXT;
    if (text->unread.is_source)
        return (text->unread.bytes - at) % 2 ? '\n' : '0';
    uint8_t byte = service_examine(text->service, 0, text->unread.address + at);
    return byte || !text->ends_at_zero ? byte : END_OF_TEXT;
}

int text_peek(const Text *text) {
    return byte_at(text, text->at);
}

void text_skip_space(Text *text) {
    for (int byte; (byte = text_peek(text)) == ' ' || (byte >= '\t' && byte <= '\r');)
        text->at++;
}

void text_store_taken(const Text *text, uint64_t to, uint64_t count, bool terminates) {
    Service *service = text->service;
    uint64_t first = text->at - count;
    if (text->unread.is_source) {
        service_fill(service, to, 0, count);
        for (uint64_t i = 0; i < count; i++)
            service_store(service, to + i, 1, (uint8_t)byte_at(text, first + i));
    } else {
        service_move(service, to, text->unread.address + first, count);
    }
    if (terminates)
        service_put_later(service, to + count, 1, 0);
}

// The characters that could belong to a number.
static void gather(const Text *text, uint64_t width, char number[MAX_NUMBER_BYTES]) {
    size_t length = 0;
    for (; length < MIN(width, MAX_NUMBER_BYTES - 1); length++) {
        int byte = byte_at(text, text->at + length), letter = byte | 0x20;
        if (!(byte >= '0' && byte <= '9') && !(letter >= 'a' && letter <= 'z') && byte != '+' &&
            byte != '-' && byte != '.')
            break;
        number[length] = (char)byte;
    }
    number[length] = 0;
}

bool text_take_real(Text *text, uint64_t width, unsigned size, uint64_t *bits) {
    char number[MAX_NUMBER_BYTES], *end;
    gather(text, width, number);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    *bits = bits_from_real(
        size == 4 ? strtof_l(number, &end, plain) : strtod_l(number, &end, plain), size);
    freelocale(plain);
    text->at += (uint64_t)(end - number);
    return end != number;
}

bool text_take_integer(Text *text, uint64_t width, int base, bool is_signed, uint64_t *value) {
    char number[MAX_NUMBER_BYTES], *end = number;
    gather(text, width, number);
    *value = is_signed ? (uint64_t)strtoll(number, &end, base) : strtoull(number, &end, base);
    text->at += (uint64_t)(end - number);
    return end != number;
}

// The variable arguments of a service: those of the call itself, or of a va_list.
#ifndef EMU_HOSTED_IO_VARIADIC_H
#define EMU_HOSTED_IO_VARIADIC_H

#include "emu/hosted/service.h"

typedef struct {
    Service *service;
    bool is_list;
    // The next of each kind, as a register's index or in a list as an address, and how many remain.
    uint64_t integer, real;
    uint32_t integers_left, reals_left;
    uint64_t stack;
} Variadic;

// After the first `named` arguments, or in the va_list that comes there.
Variadic variadic_open(Service *service, unsigned named, bool is_list);
// Each value counts as examined.
uint64_t variadic_integer(Variadic *arguments, unsigned bytes);
double variadic_real(Variadic *arguments);

#endif

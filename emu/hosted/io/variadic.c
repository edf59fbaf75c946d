#include "emu/hosted/io/variadic.h"

enum { REAL_REGISTERS = 8, SAVED_REAL_BYTES = 16, X86_SAVED_INTEGER_BYTES = 48 };

static Variadic open_x86_64_list(Service *service, uint64_t list) {
    enum { SAVED_BYTES = X86_SAVED_INTEGER_BYTES + REAL_REGISTERS * SAVED_REAL_BYTES };
    uint32_t integer = (uint32_t)MIN(service_load(service, list, 4), X86_SAVED_INTEGER_BYTES);
    uint32_t real = (uint32_t)MIN(service_load(service, list + 4, 4), SAVED_BYTES);
    uint64_t saved = service_load(service, list + 16, 8);
    return (Variadic){service,
                      true,
                      saved + integer,
                      saved + real,
                      (X86_SAVED_INTEGER_BYTES - integer) / 8,
                      (SAVED_BYTES - real) / SAVED_REAL_BYTES,
                      service_load(service, list + 8, 8)};
}

// Its offsets count up to the ends of the saved registers.
static Variadic open_aarch64_list(Service *service, uint64_t list) {
    int64_t integer = MIN(sign_extend(service_load(service, list + 24, 4), 4), 0);
    int64_t real = MIN(sign_extend(service_load(service, list + 28, 4), 4), 0);
    return (Variadic){service,
                      true,
                      service_load(service, list + 8, 8) + (uint64_t)integer,
                      service_load(service, list + 16, 8) + (uint64_t)real,
                      (uint32_t)(-integer / 8),
                      (uint32_t)(-real / SAVED_REAL_BYTES),
                      service_load(service, list, 8)};
}

Variadic variadic_open(Service *service, unsigned named, bool is_list) {
    const Isa *isa = service->process->isa;
    if (is_list && isa->pointer_bytes == 4)
        return (Variadic){service, true, .stack = service->arguments[named]};
    if (is_list)
        return (isa->link == ISA_NO_REG ? open_x86_64_list
                                        : open_aarch64_list)(service, service->arguments[named]);
    unsigned in_registers = MIN(named, isa->argument_count);
    return (Variadic){.service = service,
                      .integer = named,
                      .integers_left = isa->argument_count - in_registers,
                      .reals_left = isa->pointer_bytes == 8 ? REAL_REGISTERS : 0,
                      .stack = service_stacked_arguments(service) +
                               (uint64_t)(named - in_registers) * isa->pointer_bytes};
}

static uint64_t from_memory(Service *service, uint64_t *address, unsigned bytes, unsigned step) {
    service_examine_range(service, *address, bytes);
    *address += step;
    return service_load(service, *address - step, bytes);
}

static uint64_t from_register(Service *service, IrReg reg, unsigned bytes) {
    service_examine_register(service, reg, bytes);
    return load_bits(machine_cpu(service->machine)->file + reg, bytes);
}

static uint64_t from_stack(Variadic *arguments, unsigned bytes) {
    unsigned step = MAX(bytes, arguments->service->process->isa->pointer_bytes);
    arguments->stack = (arguments->stack + step - 1) / step * step;
    return from_memory(arguments->service, &arguments->stack, bytes, step);
}

uint64_t variadic_integer(Variadic *arguments, unsigned bytes) {
    const Isa *isa = arguments->service->process->isa;
    // On Arm, eight bytes take an even register and the next.
    unsigned count = bytes > isa->pointer_bytes ? 2 : 1;
    unsigned padding = count == 2 ? arguments->integer % 2 : 0;
    if (arguments->integers_left < count + padding) {
        arguments->integers_left = 0;
        return from_stack(arguments, bytes);
    }
    arguments->integers_left -= count + padding;
    if (arguments->is_list)
        return from_memory(arguments->service, &arguments->integer, bytes, isa->pointer_bytes);
    arguments->integer += count + padding;
    return from_register(arguments->service, isa->arguments[arguments->integer - count], bytes);
}

static uint64_t real_bits(Variadic *arguments) {
    Service *service = arguments->service;
    if (service->process->isa->pointer_bytes == 4)
        return variadic_integer(arguments, 8);
    if (!arguments->reals_left)
        return from_stack(arguments, 8);
    arguments->reals_left--;
    if (arguments->is_list)
        return from_memory(service, &arguments->real, 8, SAVED_REAL_BYTES);
    return from_register(service,
                         math_float_register(service->process, 8, (unsigned)arguments->real++), 8);
}

double variadic_real(Variadic *arguments) {
    return real_from_bits(real_bits(arguments), 8);
}

// The options that shape a routine: its arguments, its end, and what it may leave out.
#include "emu/entry.h"

#include "emu/entry_pointers.h"

#include <inttypes.h>
#include <string.h>

Status entry_apply_options(Machine *machine, const Image *image, const ReachOptions *options) {
    VEC_EACH (segment, image->segments) {
        if (!segment->path)
            continue;
        TRY(guest_map(machine, segment->address, segment->memory_bytes, REGION_IMAGE,
                      segment->writable, "loaded file"));
        guest_poke(machine, segment->address, segment->bytes.data, segment->bytes.size);
        guest_record_origin(machine, segment->address, segment->bytes.size, segment->path, 0);
    }
    for (size_t i = 0; i < options->skip_count; i++) {
        uint64_t address;
        TRY(image_resolve(machine_job(machine), image, "--skip", options->skips[i], &address));
        guest_skip(machine, address);
    }
    return STATUS_OK;
}

static Status map_file(Machine *machine, const char *path, uint64_t *address) {
    Arena *scratch = arena_child(guest_arena(machine));
    Bytes bytes;
    TRY(file_read(scratch, path, &bytes));
    TRY(guest_map_fresh(machine, bytes.size, REGION_ARGUMENT, "argument", address));
    guest_poke(machine, *address, bytes.data, bytes.size);
    guest_record_origin(machine, *address, bytes.size,
                        arena_printf(guest_arena(machine), "%s", path), 0);
    arena_free(scratch);
    return STATUS_OK;
}

static Status make_argument(Machine *machine, const Image *image, const char *text,
                            uint64_t *value) {
    Job *job = machine_job(machine);
    if (strncmp(text, "file:", 5) == 0)
        return map_file(machine, text + 5, value);
    uint64_t bytes;
    if (strncmp(text, "buf:", 4) == 0 && parse_number(text + 4, &bytes) && bytes)
        return guest_map_fresh(machine, bytes, REGION_ARGUMENT, "argument", value);
    bool is_negative = text[0] == '-';
    if (parse_number(text + is_negative, value)) {
        if (image->isa->pointer_bytes == 4 && *value > UINT32_MAX)
            return job_fail(job, STATUS_BAD_INPUT, "--arg %s has more than 32 bits", text);
        *value = is_negative ? -*value : *value;
        return STATUS_OK;
    }
    const Symbol *symbol = image_symbol_named(image, text);
    if (!symbol)
        return job_fail(job, STATUS_BAD_INPUT,
                        "--arg %s is not a number, a symbol, buf:BYTES or file:PATH", text);
    *value = symbol->address | (symbol->is_function ? image->isa->code_tag : 0);
    return STATUS_OK;
}

static Status make_arguments(Machine *machine, const Image *image, const ReachOptions *options,
                             uint64_t *values) {
    for (size_t i = 0; i < options->argument_count; i++) {
        TRY(make_argument(machine, image, options->arguments[i], &values[i]));
        if (strchr(options->arguments[i], ':'))
            job_note(machine_job(machine), "argument %zu, %s, is at 0x%" PRIx64, i + 1,
                     options->arguments[i], values[i]);
    }
    return STATUS_OK;
}

static Status freeze(Machine *machine, const Image *image, const ReachOptions *options,
                     const uint64_t *values, Snapshot **snapshot) {
    Routine routine = {.entry = machine_cpu(machine)->pc};
    for (size_t i = 0; i < MIN(options->argument_count, ISA_MAX_ARGUMENTS); i++)
        if (strncmp(options->arguments[i], "buf:", 4) == 0 &&
            parse_number(options->arguments[i] + 4, &routine.sized[i].bytes))
            routine.sized[i].address = values[i];
    routine.stop = guest_return_address(machine, &routine.stop_sp);
    if (options->until) {
        TRY(image_resolve(machine_job(machine), image, "--until", options->until, &routine.stop));
        routine.stop_sp = 0;
        size_t available;
        if (routine.stop == routine.entry || !guest_peek(machine, routine.stop, &available))
            return job_fail(machine_job(machine), STATUS_BAD_INPUT, "--until %s is %s",
                            options->until,
                            routine.stop == routine.entry ? "the entry" : "not in the code");
    }
    routine.has_caller = routine.stop != guest_exit_address(machine);
    TRY(entry_settle_pointers(machine, &routine));
    return guest_freeze(machine, &routine, snapshot);
}

Status entry_freeze_called(Machine *machine, const Image *image, const ReachOptions *options,
                           Snapshot **snapshot) {
    uint64_t *values = NEW_ARRAY(guest_arena(machine), uint64_t, options->argument_count);
    TRY(make_arguments(machine, image, options, values));
    for (unsigned i = 0; i < options->argument_count; i++)
        if (!guest_set_argument(machine, i, values[i]))
            return job_fail(machine_job(machine), STATUS_FAILED,
                            "the stack has no room for argument %u", i + 1);
    return freeze(machine, image, options, values, snapshot);
}

Status entry_freeze_uncalled(Machine *machine, const Image *image, const ReachOptions *options,
                             uint64_t entry, Snapshot **snapshot) {
    size_t given = options->argument_count, count = MAX(given, ISA_MAX_ARGUMENTS);
    uint64_t *values = NEW_ARRAY(guest_arena(machine), uint64_t, count);
    TRY(make_arguments(machine, image, options, values));
    for (size_t i = given; i < count; i++)
        TRY(entry_reserve_argument(machine, &values[i]));
    TRY(entry_offer_pointers(machine, values, given ? 0 : count));
    if (!given)
        job_note(machine_job(machine),
                 "the entry is called with pointers to fresh memory: 0x%" PRIx64 ", 0x%" PRIx64
                 ", 0x%" PRIx64 " and so on (override with --arg)",
                 values[0], values[1], values[2]);
    TRY(guest_prepare_call(machine, entry, values, count));
    return freeze(machine, image, options, values, snapshot);
}

Status entry_reserve_argument(Machine *machine, uint64_t *address) {
    uint64_t mebibytes = machine_isa(machine)->pointer_bytes == 4 ? 15 : 1023;
    return guest_reserve_fresh(machine, mebibytes << 20, REGION_ARGUMENT, "argument", address);
}

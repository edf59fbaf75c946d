// Where the bytes of the guest's files have got to by the entry, for snapshot_origin.
#ifndef EMU_HOSTED_IO_ORIGINS_H
#define EMU_HOSTED_IO_ORIGINS_H

#include "emu/hosted/service.h"

FileLog *origins_create(Arena *arena);
// These two do nothing once the machine is frozen. The guest's copy of a file is at `address`...
void origins_add_file(Service *service, const char *path, uint64_t address, uint64_t bytes);
// ...and some of it was read to `to`.
void origins_add_read(Service *service, uint64_t to, uint64_t from, uint64_t bytes);
// Records what is still as it was read, and further copies, which are recognised by their content.
Status origins_record_files(const Process *process, Machine *machine);

#endif

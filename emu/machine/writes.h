// When each byte of guest memory was last written. The writes of one copy or fill share a time.
#ifndef EMU_MACHINE_WRITES_H
#define EMU_MACHINE_WRITES_H

#include "base/element.h"
#include "base/vec.h"

typedef struct WriteLog WriteLog;
typedef VEC(Buffer) BufferVec;

WriteLog *writes_create(Arena *arena);
// From now on nothing is added.
void writes_ignore(WriteLog *log);
// Only writes with the same author, such as a call site, can be parts of one copy.
void writes_set_author(WriteLog *log, uint64_t author);
void writes_add(WriteLog *log, uint64_t address, uint64_t bytes);
// 0 for never. `run`, if given, gets the bytes around `address` that have the same time.
uint64_t writes_time(const WriteLog *log, uint64_t address, Buffer *run);
// Every run of at least `min_bytes`, by address.
BufferVec writes_runs(Arena *arena, const WriteLog *log, uint64_t min_bytes);

#endif

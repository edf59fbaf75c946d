// Guesses the outputs among what the routine left in memory.
#include "sym/executor.h"

enum { DEAD_STACK_BYTES = 1 << 16, POINTER_MEMBERS = 4, MAX_LOOK_BACK = 64 };
enum { ARGUMENT_LEADS = 1, CALLER_READS = 2 }; // evidence

// Neighbouring values of one kind.
typedef struct {
    Buffer buffer;
    unsigned width;
    bool is_final;  // nothing was computed from them
    uint32_t depth; // the latest kernel that made one
    NodeId first;
    int evidence;
    size_t writer; // how late it was written
    unsigned rows; // how many rows and pools follow each other on the way to it, within its kernel
} Run;

typedef struct {
    Executor *executor;
    Arena *arena;
    Map consumed_code; // the kernels and instructions whose results were used
    Map rows_behind;
    VEC(Run) runs;
} Search;

static int by_page_number(const void *left, const void *right) {
    return COMPARE(((const ShadowPage *)left)->number, ((const ShadowPage *)right)->number);
}

typedef void (*Visit)(Search *search, uint64_t address, NodeId id, unsigned width);

static void visit_values(Search *search, const ShadowPage *pages, size_t count, Visit visit) {
    Executor *executor = search->executor;
    uint64_t sp = executor_register(executor, executor->isa->sp), start = 0, dead = sp;
    // The dead stack ends where memory was last left untouched.
    while (sp - dead < DEAD_STACK_BYTES && dead >= GUEST_PAGE_BYTES &&
           shadow_holds_symbols(executor->shadow, dead - 1024, 1024))
        dead -= 1024;
    Tag previous = 0, first = 0;
    for (const ShadowPage *page = pages; page < pages + count; page++) {
        for (size_t i = 0; page->tags && i <= GUEST_PAGE_BYTES; i++) {
            uint64_t address = (page->number << GUEST_PAGE_BITS) + i;
            if (i == GUEST_PAGE_BYTES && page + 1 < pages + count && page[1].tags &&
                page[1].number == page->number + 1)
                break;
            Tag tag = i < GUEST_PAGE_BYTES && (address < dead || address >= sp) ? page->tags[i] : 0;
            if (!tag_follows(previous, tag)) {
                if (tag_node(first) && first % 8 == 0)
                    visit(search, start, graph_resolve(executor->graph, tag_node(first)),
                          (unsigned)(address - start));
                first = tag;
                start = address;
            }
            previous = tag;
        }
    }
}

static void mark_operands(Search *search, uint64_t address, NodeId id, unsigned width) {
    (void)address, (void)width;
    Graph *graph = search->executor->graph;
    const Node *node = &graph->nodes[id];
    for (unsigned i = 0; i < node_operand_count(node); i++)
        graph_mark(graph, node->fields[i]);
    if (node->kind == NODE_SUM)
        graph_mark(graph, node->carry);
}

// Values that a layer skips are no outputs: their siblings were used.
static void note_consumed_code(Search *search) {
    const Graph *graph = search->executor->graph;
    uint64_t last = MAP_NO_KEY;
    for (NodeId id = 1; id < graph->capacity; id++) {
        if (!graph_is_marked(graph, id) || node_code(&graph->nodes[id]) == last)
            continue;
        const Node *node = &graph->nodes[id];
        if (!(node->flags & NODE_IN_FUNCTION) && node->kind != NODE_CONSTANT)
            *map_slot(search->arena, &search->consumed_code, last = node_code(node)) |=
                1U << node->kind;
    }
}

// A buffer may lie just after the one that it was copied from. One kernel's repeats are no copy.
static bool starts_copy(const Search *search, const Run *run, NodeId id, uint64_t address) {
    if (id != run->first || !search->executor->trace->kernels.count)
        return false;
    VEC_EACH (range, VEC_LAST(search->executor->trace->kernels).ranges)
        if (range->is_write && range->address < address && address < range->address + range->bytes)
            return false;
    return run->buffer.bytes > run->width;
}

static size_t last_writer(const Trace *trace, Buffer buffer) {
    for (size_t kernel = trace->kernels.count; kernel > 0; kernel--)
        VEC_EACH (range, trace->kernels.items[kernel - 1].ranges)
            if (range->is_write &&
                buffers_overlap((Buffer){range->address, range->bytes, buffer.type}, buffer))
                return kernel;
    return 0;
}

// A later kernel's results that the caller reads are not one buffer with the scratch before them.
static bool starts_result(const Search *search, const Run *run, const Node *node,
                          uint64_t address) {
    bool starts = false;
    VEC_EACH (read, search->executor->trace->caller_reads) {
        if (buffers_overlap(*read, run->buffer))
            return false;
        starts |= read->address == address;
    }
    const Trace *trace = search->executor->trace;
    return starts && (node->kernel != run->depth ||
                      last_writer(trace, run->buffer) <
                          last_writer(trace, (Buffer){address, 1, run->buffer.type}));
}

static bool is_what_caller_reads(const Search *search, const Run *run) {
    bool is_exact = false;
    VEC_EACH (read, search->executor->trace->caller_reads) {
        if (run->buffer.address + run->buffer.bytes - read->address < read->bytes)
            return false;
        is_exact |= read->address == run->buffer.address && read->bytes == run->buffer.bytes;
    }
    return is_exact && run->buffer.bytes > run->width;
}

// Nor are other values that follow what it reads.
static bool ends_result(const Search *search, const Run *run, const Node *node) {
    const Graph *graph = search->executor->graph;
    return (node->kind != graph->nodes[run->first].kind ||
            !kernels_share_call(graph, node->kernel, run->depth)) &&
           is_what_caller_reads(search, run);
}

// A tensor's last values seem unused if the next layer computed them again. They end with it.
static bool ends_tail(const Search *search, const Run *run, const Node *node) {
    if (run == search->runs.items || !run->is_final)
        return false;
    const Node *nodes = search->executor->graph->nodes;
    const Run *before = run - 1;
    return !before->is_final && before->buffer.bytes > run->buffer.bytes &&
           kernels_share_call(search->executor->graph, before->depth, run->depth) &&
           before->buffer.address + before->buffer.bytes == run->buffer.address &&
           nodes[before->first].kind == NODE_UNARY && nodes[run->first].kind == NODE_UNARY &&
           nodes[before->first].function == nodes[run->first].function &&
           (node->kind != NODE_UNARY || node->function != nodes[run->first].function);
}

// A value that a last kernel only passed on is not one with the tensor behind its result.
static bool ends_passed_on(const Search *search, const Run *run, uint64_t address) {
    if (run == search->runs.items || run->is_final || !run[-1].is_final ||
        run->buffer.bytes >= run[-1].buffer.bytes ||
        run[-1].buffer.address + run[-1].buffer.bytes != run->buffer.address)
        return false;
    const Trace *trace = search->executor->trace;
    VEC_EACH (read, trace->caller_reads)
        if (read->address < run->buffer.address && read->address + read->bytes == address)
            return true;
    return false;
}

static void extend_runs(Search *search, uint64_t address, NodeId id, unsigned width) {
    Graph *graph = search->executor->graph;
    const Node *node = &graph->nodes[id];
    ElementType type = output_type(graph, id, width);
    if (!type || node->kind == NODE_INPUT || node->kind == NODE_FLAGS)
        return;
    bool is_final =
        !graph_is_marked(graph, id) &&
        !(node->kind == NODE_UNARY && map_find(&graph->absorbed_code, node_code(node))) &&
        !(map_get(&search->consumed_code, node_code(node), 0) >> node->kind & 1);
    Run *run = search->runs.count ? &VEC_LAST(search->runs) : NULL;
    if (run && run->buffer.address + run->buffer.bytes == address && run->width == width &&
        run->is_final == is_final && (run->buffer.type == ELEMENT_F32) == (type == ELEMENT_F32) &&
        (is_final || run->depth == node->kernel) && !starts_copy(search, run, id, address) &&
        !starts_result(search, run, node, address) && !ends_result(search, run, node) &&
        !ends_tail(search, run, node) && !ends_passed_on(search, run, address)) {
        run->buffer.bytes += width;
        run->depth = MAX(run->depth, node->kernel);
        return;
    }
    VEC_PUSH(search->arena, search->runs,
             (Run){{address, width, type}, width, is_final, node->kernel, id, 0, 0, 0});
}

// Directly, or as one of the first members of a structure.
static bool leads_to(const Executor *executor, uint64_t pointer, uint64_t address) {
    unsigned width = executor->isa->pointer_bytes;
    const uint8_t *page = machine_page(executor->machine, pointer & -GUEST_PAGE_BYTES, false);
    for (uint64_t at = pointer % GUEST_PAGE_BYTES, i = 0;
         page && i < POINTER_MEMBERS && at + width <= GUEST_PAGE_BYTES; i++, at += width)
        if (load_bits(page + at, width) == address)
            return true;
    return pointer == address;
}

static bool is_read_from(const Trace *trace, size_t first_kernel, Buffer buffer) {
    for (size_t kernel = first_kernel; kernel < trace->kernels.count; kernel++)
        VEC_EACH (range, trace->kernels.items[kernel].ranges)
            if (!range->is_write &&
                buffers_overlap((Buffer){range->address, range->bytes, buffer.type}, buffer))
                return true;
    return false;
}

static int evidence_for(const Executor *executor, const Run *run) {
    const Isa *isa = executor->isa;
    const Cpu *entry = snapshot_cpu(machine_snapshot(executor->machine));
    int evidence = 0;
    VEC_EACH (read, executor->trace->caller_reads)
        evidence |= buffers_overlap(*read, run->buffer) ? CALLER_READS : 0;
    bool is_result =
        run->is_final &&
        !is_read_from(executor->trace, last_writer(executor->trace, run->buffer), run->buffer);
    for (unsigned i = 0; i < isa->argument_count && is_result; i++)
        evidence |=
            leads_to(executor, load_bits(entry->file + isa->arguments[i], isa->pointer_bytes),
                     run->buffer.address)
                ? ARGUMENT_LEADS
                : 0;
    return evidence;
}

// The last few stores are known one by one, and earlier ones by kernel.
static size_t recency(const Executor *executor, Buffer buffer) {
    const Shadow *shadow = executor->shadow;
    for (size_t age = 1; age <= MIN(shadow->stores, RECENT_STORES); age++)
        if (shadow->recent[(shadow->stores - age) % RECENT_STORES] - buffer.address < buffer.bytes)
            return SIZE_MAX - age;
    return last_writer(executor->trace, buffer);
}

static bool are_written_together(const Trace *trace, Buffer first, Buffer second) {
    size_t writer = last_writer(trace, first);
    if (!writer || writer != last_writer(trace, second))
        return false;
    VEC_EACH (range, trace->kernels.items[writer - 1].ranges) {
        Buffer written = {range->address, range->bytes, first.type};
        if (range->is_write && buffers_overlap(written, first) && buffers_overlap(written, second))
            return true;
    }
    return false;
}

static bool are_read_together(const Trace *trace, Buffer first, Buffer second) {
    VEC_EACH (read, trace->caller_reads)
        if (read->address <= first.address &&
            second.address + second.bytes <= read->address + read->bytes)
            return true;
    return false;
}

// As a kernel's own copy of its window is.
static bool is_read_by_writer(const Trace *trace, Buffer buffer) {
    size_t writer = last_writer(trace, buffer);
    for (size_t i = 0; writer && i < trace->kernels.items[writer - 1].ranges.count; i++) {
        const TraceRange *range = &trace->kernels.items[writer - 1].ranges.items[i];
        if (!range->is_write && range->address == buffer.address)
            return true;
    }
    return false;
}

// Whether a weighted sum of the one's values gave the other.
static bool is_source_of(const Search *search, const Run *source, const Run *result) {
    const Graph *graph = search->executor->graph;
    const Node *row = &graph->nodes[graph_root(graph, result->first)];
    if (row->kind != NODE_SUM || (row->flags & NODE_PLAIN))
        return false;
    for (ListId list = row->sources; list; list = list_before(&graph->sources, 4, list))
        if (list_last(&graph->sources, 4, list) == source->first)
            return true;
    return false;
}

// An output may hold a few values that its kernel only passed on, as a pool's last window may.
static void absorb_passed_on(Search *search) {
    size_t kept = 0;
    bool just_absorbed = false;
    VEC_EACH (run, search->runs) {
        Run *last = kept ? &search->runs.items[kept - 1] : NULL;
        bool absorbs = last && last->is_final && last->buffer.type == run->buffer.type &&
                       last->buffer.address + last->buffer.bytes == run->buffer.address &&
                       (run->is_final ? just_absorbed : run->buffer.bytes < last->buffer.bytes) &&
                       !is_what_caller_reads(search, last) &&
                       !(run->is_final && is_what_caller_reads(search, run)) &&
                       ((are_written_together(search->executor->trace, last->buffer, run->buffer) &&
                         !is_read_by_writer(search->executor->trace, run->buffer) &&
                         !is_source_of(search, run, last)) ||
                        are_read_together(search->executor->trace, last->buffer, run->buffer));
        just_absorbed = absorbs && !run->is_final;
        if (absorbs)
            last->buffer.bytes += run->buffer.bytes;
        else
            search->runs.items[kept++] = *run;
    }
    search->runs.count = kept;
}

// How many runs from this one on are of one kernel, and together just what the caller reads; or 0.
static size_t count_read_as_one(const Search *search, const Run *first) {
    const Run *end = search->runs.items + search->runs.count;
    VEC_EACH (read, search->executor->trace->caller_reads) {
        if (read->address != first->buffer.address)
            continue;
        uint64_t bytes = 0;
        const Run *run = first;
        for (; run < end && bytes < read->bytes && run->buffer.address == read->address + bytes &&
               run->depth == first->depth && run->buffer.type == first->buffer.type;
             run++)
            bytes += run->buffer.bytes;
        return bytes == read->bytes ? (size_t)(run - first) : 0;
    }
    return 0;
}

// Half of a short pool's windows, or more, may only pass a value on.
static void join_read_as_one(Search *search) {
    size_t kept = 0;
    for (size_t i = 0, count; i < search->runs.count; i += count) {
        Run whole = search->runs.items[i];
        count = count_read_as_one(search, &search->runs.items[i]);
        count += !count;
        for (const Run *part = &search->runs.items[i + 1]; part < &search->runs.items[i + count];
             part++) {
            whole.buffer.bytes += part->buffer.bytes;
            whole.is_final |= part->is_final;
        }
        search->runs.items[kept++] = whole;
    }
    search->runs.count = kept;
}

// Straight code may hold several layers, and store values that it also computes again.
static unsigned count_rows_behind(Search *search, NodeId id, uint32_t kernel, unsigned depth) {
    const Graph *graph = search->executor->graph;
    const Node *node = &graph->nodes[id = graph_resolve(graph, id)];
    if (node->kernel != kernel || node->kind == NODE_CONSTANT || depth == MAX_LOOK_BACK)
        return 0;
    const uint64_t *known = map_find(&search->rows_behind, id);
    if (known)
        return (unsigned)*known;
    U64Vec operands = {0};
    if (node->kind == NODE_SUM || node->kind == NODE_EXTREMUM)
        list_read(&graph->sources, node->sources, search->arena, &operands);
    for (unsigned i = 0; i < node_operand_count(node); i++)
        VEC_PUSH(search->arena, operands, node->fields[i]);
    unsigned most = 0;
    VEC_EACH (operand, operands) {
        unsigned rows = count_rows_behind(search, (NodeId)*operand, kernel, depth + 1);
        most = MAX(most, rows);
    }
    arena_release(search->arena, operands.items);
    most += node->kind == NODE_EXTREMUM || (node->kind == NODE_SUM && !(node->flags & NODE_PLAIN));
    *map_slot(search->arena, &search->rows_behind, id) = most;
    return most;
}

static int by_merit(const void *left, const void *right) {
    const Run *a = left, *b = right;
    if (a->is_final != b->is_final && !(a->evidence | b->evidence))
        return COMPARE(b->is_final, a->is_final);
    if ((a->evidence > 0) != (b->evidence > 0))
        return COMPARE(b->evidence, a->evidence);
    if (a->depth != b->depth)
        return COMPARE(b->depth, a->depth);
    if (a->rows != b->rows)
        return COMPARE(b->rows, a->rows);
    if (a->buffer.bytes != b->buffer.bytes)
        return COMPARE(b->buffer.bytes, a->buffer.bytes);
    if (a->evidence != b->evidence)
        return COMPARE(b->evidence, a->evidence);
    return a->writer != b->writer ? COMPARE(b->writer, a->writer)
                                  : COMPARE(a->buffer.address, b->buffer.address);
}

static int by_port_address(const void *left, const void *right) {
    return COMPARE(((const Port *)left)->buffer.address, ((const Port *)right)->buffer.address);
}

// What was written from an argument's address on, up to a gap or to where another points.
static Buffer written_from(const Executor *executor, uint64_t start) {
    const Isa *isa = executor->isa;
    const Cpu *entry = snapshot_cpu(machine_snapshot(executor->machine));
    uint64_t end = start, limit = UINT64_MAX;
    for (unsigned i = 0; i < isa->argument_count; i++) {
        uint64_t other = load_bits(entry->file + isa->arguments[i], isa->pointer_bytes);
        limit = other > start ? MIN(limit, other) : limit;
    }
    while (end < limit && shadow_was_written(executor->shadow, end))
        end++;
    return (Buffer){start, end - start, ELEMENT_UNKNOWN};
}

// An output may hold constants, copies of the input, and values that others were made from. Scratch
// memory differs in that nearly all of it was used.
static bool is_all_output(const Search *search, Buffer block, bool is_sized) {
    uint64_t bytes[2] = {0};
    uint32_t earliest = UINT32_MAX, latest = 0;
    VEC_EACH (run, search->runs) {
        if (!buffers_overlap(run->buffer, block))
            continue;
        bytes[run->is_final] += run->buffer.bytes;
        earliest = MIN(earliest, run->depth);
        latest = MAX(latest, run->depth);
    }
    // A loop's first pass may count as a kernel of its own.
    bool is_one_tensor = bytes[false] + bytes[true] == block.bytes && latest - earliest <= 1;
    VEC_EACH (input, search->executor->execution->inputs)
        if (buffers_overlap(input->buffer, block))
            return false;
    if (!shadow_holds_symbols(search->executor->shadow, block.address, block.bytes))
        return false;
    if ((is_sized && is_one_tensor) || !is_read_from(search->executor->trace, 0, block))
        return is_sized || bytes[true];
    return bytes[true] && (is_sized ? 4 * bytes[true] : bytes[true]) >= bytes[false];
}

static bool is_sized_argument(const Executor *executor, Buffer buffer) {
    for (unsigned i = 0; i < executor->isa->argument_count; i++)
        if (buffers_overlap(executor->routine->sized[i], buffer))
            return true;
    return false;
}

// A few stores after a loop are too little to count as a kernel.
static bool has_one_writer(const Trace *trace, Buffer block) {
    Buffer first = {block.address, 1, block.type},
           last = {block.address + block.bytes - 1, 1, block.type};
    return are_written_together(trace, first, last) ||
           (last_writer(trace, first) && !last_writer(trace, last));
}

// Constants at a block's end are its own only if its kernel wrote them, and without a look at what
// was there. An allocator's variables may follow an output.
static Buffer without_variables(const Executor *executor, Buffer block) {
    Buffer tail = {block.address + block.bytes, 0, block.type};
    while (tail.bytes < block.bytes && !shadow_holds_symbols(executor->shadow, tail.address - 1, 1))
        tail.address--, tail.bytes++;
    bool is_own = are_written_together(executor->trace, (Buffer){block.address, 1, block.type},
                                       (Buffer){block.address + block.bytes - 1, 1, block.type});
    VEC_EACH (read_first, executor->trace->inputs)
        is_own &= !buffers_overlap(read_first->buffer, tail);
    block.bytes -= is_own ? 0 : tail.bytes;
    return block;
}

static void take_arguments(const Search *search, Arena *arena) {
    const Executor *executor = search->executor;
    const Cpu *entry = snapshot_cpu(machine_snapshot(executor->machine));
    Ports *outputs = &executor->execution->outputs;
    for (unsigned i = 0; i < executor->isa->argument_count; i++) {
        Buffer sized = executor->routine->sized[i];
        Buffer block = written_from(executor, load_bits(entry->file + executor->isa->arguments[i],
                                                        executor->isa->pointer_bytes));
        bool is_sized = sized.bytes && block.bytes >= sized.bytes, is_chosen = false;
        VEC_EACH (port, *outputs)
            is_chosen |= buffers_overlap(port->buffer, block);
        block.bytes = is_sized ? sized.bytes : without_variables(executor, block).bytes;
        // Without a size, only what one kernel wrote is one buffer.
        if ((!is_sized && (!is_chosen || !has_one_writer(executor->trace, block))) ||
            !is_all_output(search, block, is_sized))
            continue;
        size_t kept = 0;
        VEC_EACH (port, *outputs)
            if (!buffers_overlap(port->buffer, block) &&
                (!is_sized || is_sized_argument(executor, port->buffer)))
                outputs->items[kept++] = *port;
        outputs->count = kept;
        VEC_PUSH(arena, *outputs, {.buffer = block});
    }
}

// A compiler may store a value and go on with its copy in a register, and a stale pointer may lead
// there.
static bool is_further_output(const Search *search, const Run *run) {
    const Graph *graph = search->executor->graph;
    const Run *best = search->runs.items;
    if (!run->is_final || (run->evidence & CALLER_READS))
        return run->is_final;
    return run->evidence && best->evidence != CALLER_READS &&
           (run->width == best->width ||
            graph_root(graph, run->first) != graph_root(graph, best->first));
}

static void choose_runs(Search *search, Arena *arena) {
    Ports *outputs = &search->executor->execution->outputs;
    join_read_as_one(search);
    absorb_passed_on(search);
    VEC_EACH (run, search->runs) {
        run->evidence = evidence_for(search->executor, run);
        run->writer = run->is_final ? recency(search->executor, run->buffer) : 0;
        run->rows = run->is_final ? count_rows_behind(search, run->first, run->depth, 0) : 0;
    }
    VEC_SORT(search->runs, by_merit);
    VEC_EACH (run, search->runs) {
        bool is_new =
            outputs->count ? is_further_output(search, run) : run->evidence || run->is_final;
        for (const Run *other = search->runs.items; is_new && other < run; other++)
            is_new = other->first != run->first;
        // The sign of narrow integers is looked into later.
        if (is_new)
            VEC_PUSH(arena, *outputs,
                     {.buffer = {run->buffer.address, run->buffer.bytes,
                                 run->width > 2 ? run->buffer.type : ELEMENT_UNKNOWN}});
    }
    take_arguments(search, arena);
    VEC_SORT(*outputs, by_port_address);
}

Status outputs_find(Executor *executor, Arena *arena) {
    Graph *graph = executor->graph;
    Search search = {.executor = executor, .arena = executor->arena};
    size_t count = executor->shadow->pages.count;
    ShadowPage *pages =
        arena_copy(search.arena, executor->shadow->pages.items, count, sizeof *pages);
    qsort(pages, count, sizeof *pages, by_page_number);
    // The marks show what was consumed. They are not a collection's, so they are put back.
    uint64_t *in_use = arena_copy(search.arena, graph->in_use, graph->capacity / 8, 1);
    graph_begin_marking(graph);
    visit_values(&search, pages, count, mark_operands);
    note_consumed_code(&search);
    visit_values(&search, pages, count, extend_runs);
    memcpy(graph->in_use, in_use, graph->capacity / 8);
    choose_runs(&search, arena);
    Ports *outputs = &executor->execution->outputs;
    if (!outputs->count && tag_node(executor->tags[executor->isa->results[0]])) {
        NodeId id = graph_resolve(graph, tag_node(executor->tags[executor->isa->results[0]]));
        if (graph->nodes[id].kind != NODE_INPUT)
            VEC_PUSH(arena, *outputs,
                     (Port){.buffer = {RESULT_REGISTER, 4,
                                       value_is_float(graph, symbolic_value(id)) ? ELEMENT_F32
                                                                                 : ELEMENT_I32}});
    }
    if (outputs->count)
        return STATUS_OK;
    job_fail_at(executor->job, STATUS_FAILED, executor->routine->entry,
                "the routine computes nothing from the input");
    return job_hint(executor->job, "check --entry, or name the buffers with --input and --output");
}

#include "emu/firmware/plan.h"

typedef struct {
    Plan plan;
    const Buffer *code;
    size_t count;
} Route;

struct Routes {
    Arena *arena;
    VEC(Route) known;
};

Plan plan_extend(Arena *arena, Plan plan, Remedy remedy) {
    Remedy *remedies = NEW_ARRAY(arena, Remedy, plan.count + 1);
    remedies[0] = remedy;
    for (size_t i = 0; i < plan.count; i++) {
        remedies[i + 1] = plan.remedies[i];
        remedies[i + 1].from = MIN(plan.remedies[i].from, remedy.from);
    }
    return (Plan){plan.table, remedies, plan.count + 1};
}

Routes *routes_create(Arena *arena) {
    Routes *routes = NEW(arena, Routes);
    routes->arena = arena;
    return routes;
}

void routes_add(Routes *routes, Plan plan, const Buffer *code, size_t count) {
    if (!count)
        return;
    if (plan.count)
        plan.remedies = arena_copy(routes->arena, plan.remedies, plan.count, sizeof(Remedy));
    VEC_PUSH(routes->arena, routes->known,
             {plan, arena_copy(routes->arena, code, count, sizeof *code), count});
}

bool routes_next(const Routes *routes, uint64_t address, size_t *cursor, Plan *plan) {
    while (routes && *cursor < routes->known.count) {
        const Route *route = &routes->known.items[(*cursor)++];
        for (size_t i = 0; i < route->count; i++) {
            if (address - route->code[i].address < route->code[i].bytes) {
                *plan = route->plan;
                return true;
            }
        }
    }
    return false;
}

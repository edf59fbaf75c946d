// Uses the two libraries of shared.c.
#include "check.h"

extern int order;
extern __thread int per_thread;
static __thread int own = 9;
int compute(int index);

__attribute__((constructor)) static void start(void) {
    order = order * 10 + 3;
}

int replaced(void) {
    return 1000;
}

int check(void) {
    EXPECT(compute(2) == 30 + 200 + 'e' + 1000 + 5 + 100);
    EXPECT(order == 123 && own++ == 9);
    EXPECT(compute(3) == 30 + 200 + 'h' + 1000 + 6 + 101 && per_thread == 7 && own == 10);
    return 0;
}

int follows_null(void) {
    return *(volatile int *)8;
}

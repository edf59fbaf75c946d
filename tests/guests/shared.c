// A library for shared_user.c. With BASE it is the one that the other needs.
#ifdef BASE
int order;
__thread int per_thread = 5;

__attribute__((constructor)) static void start(void) {
    order = order * 10 + 1;
}

int old_scale(int x) {
    return 2 * x;
}

int new_scale(int x) {
    return 3 * x;
}
__asm(".symver old_scale, scale@OLD\n.symver new_scale, scale@@NEW");
#else
extern int order;
extern __thread int per_thread;
static __thread int calls = 100;
static const char *names[] = {"a", "bc", "def", "ghij"};
int scale(int x), old_scale(int x);
__asm(".symver old_scale, scale@OLD");

__attribute__((constructor)) static void start(void) {
    order = order * 10 + 2;
}

int replaced(void) {
    return 1;
}

static int chosen(int index) {
    names[0]++;
    return scale(10) + old_scale(100) + names[index][1] + replaced() + per_thread++ + calls++;
}

static void *choose(void) {
    return chosen;
}

int compute(int index) __attribute__((ifunc("choose")));
#endif

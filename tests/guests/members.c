// Two members of an archive, PART 0 and PART 1, that refer to each other.
#if PART == 0
extern const int weight;
int started, other(void);

__attribute__((weak, noipa)) int chosen(void) {
    return -1;
}

__attribute__((noipa)) static int own(void) {
    return 1;
}

int total(void) {
    return own() + other() + weight + started + chosen();
}
#else
const int weight = 300;
extern int started;

int chosen(void) {
    return 50000;
}

__attribute__((noipa)) static int own(void) {
    return 20;
}

int other(void) {
    return own();
}

__attribute__((constructor)) static void start(void) {
    started = 4000;
}
#endif

// What compilers and ordinary programs expect of the run time. Its arguments are those in `check`.
#include <getopt.h>
#include <new>
#include <stdlib.h>
#include <string.h>

extern "C" {
#undef WITH_MAIN
#include "check.h"
}

static int count;
static char **words;

static int check_options() {
    static int is_fast;
    static const option NAMES[] = {{"weights", 1, nullptr, 'w'}, {"fast", 0, &is_fast, 7}, {}};
    auto next = [] { return getopt_long(count, words, "vn:", NAMES, nullptr); };
    EXPECT(count == 7 && next() == 'v' && next() == 'n' && !strcmp(optarg, "3"));
    EXPECT(next() == 'w' && !strcmp(optarg, "w.bin") && next() == 0 && is_fast == 7);
    EXPECT(next() == -1 && optind == 5 && !strcmp(words[5], "first") && !strcmp(words[6], "last"));
    return 0;
}

static int check_wide_integers() {
    volatile __int128 big = -((__int128)123456789 << 70) - 5, divisor = (__int128)1 << 70;
    EXPECT(big / divisor == -123456789 && big % divisor == -5);
    EXPECT((unsigned __int128)-big / 10 % 10 == 4 && (double)big == -123456789 * 0x1p70);
    volatile float real = -0x1p100f;
    volatile __complex__ double z = 1 + 2i, nan = __builtin_nan("");
    EXPECT((__int128)real == -((__int128)1 << 100) && __imag__(z * z) == 4);
    EXPECT(__builtin_isnan(__imag__(z * nan)));
    return 0;
}

static int check_sorting() {
    struct Item {
        char key, order, padding;
    } items[37];
    for (int i = 0; i < 37; i++)
        items[i] = {(char)(i * 7 % 10), (char)i, 0};
    qsort(items, 37, sizeof *items,
          [](const void *a, const void *b) { return *(const char *)a - *(const char *)b; });
    for (int i = 1; i < 37; i++)
        EXPECT(items[i - 1].key * 64 + items[i - 1].order < items[i].key * 64 + items[i].order);
    return 0;
}

static int check_schedules() {
    int sum = 0;
    volatile int end = 10;
#pragma omp parallel for schedule(dynamic, 2)
    for (int i = 0; i < 10; i++)
        sum += i;
#pragma omp parallel
    {
#pragma omp for schedule(guided)
        for (int i = end; i > 0; i -= 3)
            sum += 100 * i;
#pragma omp for schedule(runtime)
        for (size_t i = 0; i < (size_t)end; i++)
            sum += 10000;
#pragma omp sections
        {
#pragma omp section
            sum += 1000000;
#pragma omp section
            sum += 2000000;
        }
    }
    EXPECT(sum == 3102245);
    return 0;
}

int check() {
    void *volatile block = operator new[](10, std::align_val_t(256), std::nothrow);
    EXPECT(block && (size_t)block % 256 == 0);
    operator delete[](block, std::align_val_t(256), std::nothrow);
    operator delete(block = operator new(1, std::nothrow), std::nothrow);
    EXPECT_PASSES(check_options());
    EXPECT_PASSES(check_wide_integers());
    EXPECT_PASSES(check_sorting());
    return check_schedules();
}

int main(int argc, char **argv) {
    count = argc;
    words = argv;
    volatile int result = check();
    return result;
}

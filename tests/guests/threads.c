// Threads and OpenMP, which one thread serves, and the vector variants of libm.
#include "check.h"

#include <pthread.h>

typedef float Floats __attribute__((vector_size(16)));
#ifdef __x86_64__
Floats vector_exp(Floats x) __asm("_ZGVbN4v_expf");
Floats vector_pow(Floats x, Floats y) __asm("_ZGVbN4vv_powf");
#else
Floats vector_exp(Floats x) __asm("_ZGVnN4v_expf");
Floats vector_pow(Floats x, Floats y) __asm("_ZGVnN4vv_powf");
#endif

static int count;

static void *add(void *amount) {
    count += *(int *)amount;
    return NULL;
}

static void increment(void) {
    count++;
}

int check(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_t thread;
    int amount = 40, squares[100];
    EXPECT(!pthread_create(&thread, NULL, add, &amount) && !pthread_join(thread, NULL));
    EXPECT(!pthread_once(&once, increment) && !pthread_once(&once, increment) && count == 41);
    EXPECT(__sync_fetch_and_add(&count, 2) == 41 && __sync_fetch_and_and(&count, 6) == 43);
    EXPECT(!__sync_bool_compare_and_swap(&count, 3, 0) &&
           __sync_bool_compare_and_swap(&count, 2, 9));
    EXPECT(__atomic_exchange_n(&count, 1, __ATOMIC_RELAXED) == 9 && count == 1);
#pragma omp parallel for
    for (int i = 0; i < 100; i++)
        squares[i] = i * i + amount;
    EXPECT(squares[0] == 40 && squares[99] == 9841);
    Floats powers = vector_pow((Floats){1, 2, 3, 4}, (Floats){5, 4, 3, 2});
    Floats exponentials = vector_exp((Floats){0, 0, 0, 1});
    EXPECT(powers[1] == 16 && powers[2] == 27 && exponentials[0] == 1);
    EXPECT(exponentials[3] > 2.718f && exponentials[3] < 2.719f);
    return 0;
}

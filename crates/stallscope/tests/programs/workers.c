/* Two named threads that each run their own function under two callers, while the first thread waits for them. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static long rounds;

#define SPIN(name) \
    __attribute__((noipa)) long name(void) { \
        volatile long hash = 1; \
        for (long i = 0; i < rounds; i++) hash = hash * 31 + i; \
        return hash; \
    }
SPIN(spin_left)
SPIN(spin_right)

__attribute__((noipa)) long choose(const char *name) { return (name[0] == 'l' ? spin_left() : spin_right()) + 1; }

static void *worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    return (void *)(choose(name) + 1);
}

int main(int argc, char **argv) {
    rounds = argc > 1 ? atol(argv[1]) : 200000000;
    pthread_t left, right;
    void *results[2];
    pthread_create(&left, 0, worker, "left"), pthread_create(&right, 0, worker, "right");
    pthread_join(left, &results[0]), pthread_join(right, &results[1]);
    printf("%p %p\n", results[0], results[1]);
}

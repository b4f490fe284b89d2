/* More threads than the tracer has slots for, twice over, sharing a lock. */
#include "hazard.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t total;

static void *add(void *rounds) {
    for (int i = 0; i < 5; i++) {
        uint64_t value = work((long)rounds);
        pthread_mutex_lock(&lock);
        total += value;
        pthread_mutex_unlock(&lock);
    }
    return 0;
}

int main(void) {
    for (int wave = 0; wave < 2; wave++) {
        pthread_t threads[80];
        for (long i = 0; i < 80; i++) CHECK(!pthread_create(&threads[i], 0, add, (void *)(10000 + i)));
        for (int i = 0; i < 80; i++) pthread_join(threads[i], 0);
    }
    printf("ok %lu\n", total);
}

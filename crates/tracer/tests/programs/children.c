/* fork, vfork and system, and at last an exec from a thread that is not the first. */
#include "hazard.h"
#include <pthread.h>

static void *replace(void *self) {
    work(1000000);
    execl(self, self, "again", NULL);
    abort();
}

int main(int argc, char **argv) {
    if (argc > 1) return printf("ok %lu\n", work(1000000)) ? 7 : 0;
    for (int i = 0, status; i < 10; i++) {
        if (!fork()) _exit(work(500000) == work(500000) ? i : 99);
        CHECK(wait(&status) > 0 && WEXITSTATUS(status) == i);
        if (!vfork()) _exit(i);
        CHECK(wait(&status) > 0 && WEXITSTATUS(status) == i);
        CHECK(WEXITSTATUS(system("exit 3")) == 3);
    }
    pthread_t thread;
    pthread_create(&thread, 0, replace, argv[0]);
    for (;;) work(1000);
}

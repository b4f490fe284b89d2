#include "hazard.h"
#include <fcntl.h>

int main(void) {
    work(10000000);
    printf("ok");
    for (int descriptor = 0; descriptor < 100; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf(" %d", descriptor);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, 0, &blocked);
    printf(", blocked %d, SIGPIPE ignored %d\n", !sigisemptyset(&blocked), signal(SIGPIPE, SIG_DFL) == SIG_IGN);
}

/* epoll_wait fails with EINTR at any ptrace stop, also that of a signal which the program ignores. */
#include "hazard.h"
#include <sys/epoll.h>

int main(void) {
    int poller = epoll_create1(0);
    struct epoll_event event;
    for (int i = 0; i < 150; i++) {
        if (i % 10 == 0 && !fork()) _exit(0);
        work(30000);
        CHECK(epoll_wait(poller, &event, 1, 1) == 0);
    }
    puts("ok");
}

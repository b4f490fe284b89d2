/* Faults in a store, a division and a block's final call, each with the address of its own instruction. */
#include "hazard.h"
#include <ucontext.h>

extern char store[], divide[], call[];
static char *page;
static volatile int faults;

static void handler(int number, siginfo_t *info, void *context) {
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    char *pc = (char *)regs[REG_RIP];
    CHECK(number == SIGFPE ? pc == divide && info->si_addr == divide : (pc == store || pc == call) && info->si_addr == page);
    if (number == SIGFPE) regs[REG_RCX] = 1;
    else mprotect(page, 4096, PROT_READ | PROT_WRITE);
    faults++;
}

static void nothing(void) {}

int main(void) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, 0), sigaction(SIGFPE, &action, 0);
    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 300; i++) {
        work(20000);
        asm volatile("store: mov %1, (%0)" : : "r"(page), "r"(nothing) : "memory");
        mprotect(page, 4096, PROT_NONE);
        asm volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; divide: div %%rcx" : : : "rax", "rcx", "rdx");
        asm volatile("call: call *(%0)" : : "b"(page) : "memory");
        mprotect(page, 4096, PROT_NONE);
    }
    printf("ok %d\n", faults);
    fflush(stdout);
    raise(SIGUSR1);
}

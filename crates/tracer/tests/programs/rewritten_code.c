/* Code that changes in a writable mapping, and in the program's own text by way of mprotect. */
#include "hazard.h"

int patched(void);
asm(".text; .p2align 12; patched: mov $0, %eax; ret; .p2align 12");

int main(void) {
    char *jit = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(jit, patched, 6);
    for (int i = 0; i < 400; i++) {
        memcpy(jit + 1, &i, 4);
        CHECK(!mprotect(patched, 4096, PROT_READ | PROT_WRITE));
        memcpy((char *)patched + 1, &i, 4);
        CHECK(!mprotect(patched, 4096, PROT_READ | PROT_EXEC));
        for (int call = 0; call < 5000; call++) CHECK(((int (*)(void))jit)() == i && patched() == i);
    }
    puts("ok");
}

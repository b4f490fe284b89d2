/* What a translator can get wrong: flags and the red zone across blocks, operands relative to RIP, thread-local data,
 * repeated strings, short branches, returns that pop, and a block that uses every register. */
#include "hazard.h"

uint8_t byte = 7;
static __thread uint64_t local[4];
uint64_t mixed(uint64_t);
asm(".text\n"
    "popper: mov 8(%rsp), %rdx; ret $8\n"
    "mixed: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "  mov %rdi, -64(%rsp); mov %rdi, %rax; add %rdi, %rax; lea 1f(%rip), %rcx; jmp *%rcx\n"
    "1: adc $0, %rax; add byte(%rip), %ah; xor -64(%rsp), %rax\n"
    "  mov $3, %ecx\n"
    "2: rol $7, %rax; loop 2b; jrcxz 3f; ud2\n"
    "3: push %rax; call popper; add %rdx, %rax\n"
    "  .irp r, rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n"
    "  lea 1(%rax), %\\r; mov %\\r, -8(%rsp); imul -8(%rsp), %rax; xor %\\r, %rax\n"
    "  .endr\n"
    "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

int main(void) {
    static char from[3000], to[3000];
    uint64_t hash = 1;
    for (long i = 0; i < 200000; i++) {
        hash = mixed(hash + i) + local[hash & 3]++;
        char *source = from, *target = to;
        long count = hash % sizeof to;
        from[i % sizeof from] = hash;
        asm volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(count) : : "memory");
        hash += to[hash % sizeof to];
    }
    printf("ok %lu\n", hash);
}

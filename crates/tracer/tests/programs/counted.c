/* Three instructions for each round. */
#include "hazard.h"

int main(int argc, char **argv) {
    long rounds = atol(argv[argc - 1]);
    asm volatile("1: nop; dec %0; jnz 1b" : "+r"(rounds));
    puts("ok");
}

/* Has the section in which restartable sequences are described. */
#include "hazard.h"

__attribute__((used, section("__rseq_cs"), aligned(32))) static char descriptor[32];

int main(void) { printf("ok %lu\n", work(20000000)); }

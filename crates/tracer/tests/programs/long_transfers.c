/* With no signal handlers, these calls move every byte. */
#include "hazard.h"
#include <fcntl.h>
#include <sys/random.h>

int main(void) {
    static char buffer[1 << 20];
    int ends[2], zero = open("/dev/zero", O_RDONLY), status;
    CHECK(!pipe(ends));
    if (!fork()) {
        close(ends[1]);
        long total = 0;
        for (long got; (got = read(ends[0], buffer, sizeof buffer)) > 0; total += got) CHECK(buffer[0] == (char)(total % sizeof buffer % 251));
        exit(total != 40 * sizeof buffer);
    }
    for (int round = 0; round < 40; round++) {
        CHECK(getrandom(buffer, sizeof buffer, 0) == sizeof buffer);
        CHECK(read(zero, buffer, sizeof buffer) == sizeof buffer);
        for (unsigned i = 0; i < sizeof buffer; i++) buffer[i] = i % 251;
        CHECK(write(ends[1], buffer, sizeof buffer) == sizeof buffer);
    }
    close(ends[1]);
    CHECK(wait(&status) > 0 && status == 0);
    puts("ok");
}

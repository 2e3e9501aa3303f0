/* Runs every test on each target that the CPU has. The arguments name the best one expected, and
 * its screen or "none". A third names the only test to run. */
#include "check.h"

int failures;
static const ck_screen *screen;

static void screen_if_any(const ck_simd *math) {
    if (screen) screen_bounds(screen);
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        test *run;
    } tests[] = {{"exp", exp_accuracy}, {"log1p", log1p_accuracy},
                 {"halves", half_conversions}, {"tails", tails}, {"head", output_head},
                 {"blocks", block_formats}, {"layer", transformer_layer}, {"screen", screen_if_any}};
    const ck_target *targets[CK_MAX_TARGETS];
    const int count = ck_find_targets(targets);
    const char *best_screen = targets[0]->screen ? targets[0]->screen->name : "none";
    if (argc < 3 || strcmp(argv[1], targets[0]->name) || strcmp(argv[2], best_screen)) {
        printf("on this CPU the arguments must be: %s %s\n", targets[0]->name, best_screen);
        return 2;
    }
    setbuf(stdout, NULL); /* A crash then follows the name of its test. */
    int passed = 0, failed = 0;
    for (int t = 0; t < count; t++)
        for (int i = 0; i < COUNT(tests); i++) {
            if (argc > 3 && strcmp(argv[3], tests[i].name)) continue;
            printf("%-8s float%d %-7s", targets[t]->name, CK_BITS, tests[i].name);
            failures = 0, screen = targets[t]->screen;
            tests[i].run(CK_BITS == 32 ? &targets[t]->f32 : &targets[t]->f64);
            puts(failures ? "\nFAILED" : "ok");
            failures ? failed++ : passed++;
        }
    printf("%d passed, %d failed\n", passed, failed);
    return failed || !passed;
}

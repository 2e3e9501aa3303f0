/* Runs every test on each target that the CPU has. The argument names the best one expected. */
#include "check.h"

int failures;

int main(int argc, char **argv) {
    const struct {
        const char *name;
        test *run;
    } tests[] = {{"exp", exp_accuracy}, {"log1p", log1p_accuracy},
                 {"halves", half_conversions}, {"tails", tails}, {"head", output_head}};
    const ck_target *targets[CK_MAX_TARGETS];
    const int count = ck_find_targets(targets);
    if (argc != 2 || strcmp(argv[1], targets[0]->name)) {
        printf("the argument must be this CPU's best target, which is %s\n", targets[0]->name);
        return 2;
    }
    setbuf(stdout, NULL); /* A crash then follows the name of its test. */
    int passed = 0, failed = 0;
    for (int t = 0; t < count; t++)
        for (int i = 0; i < COUNT(tests); i++) {
            printf("%-8s float%d %-7s", targets[t]->name, CK_BITS, tests[i].name);
            failures = 0;
            tests[i].run(CK_BITS == 32 ? &targets[t]->f32 : &targets[t]->f64);
            puts(failures ? "\nFAILED" : "ok");
            failures ? failed++ : passed++;
        }
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}

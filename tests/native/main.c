/* Runs every test on each target that the CPU has. The argument names the best one expected. */
#include "check.h"

int failures;
const ck_target *target_in_use;

int main(int argc, char **argv) {
    const struct {
        const char *name;
        test *run;
    } tests[] = {{"exp", exp_accuracy}, {"log1p", log1p_accuracy},
                 {"halves", half_conversions}, {"tails", tails}, {"head", output_head}};
    ck_target targets[CK_MAX_TARGETS];
    const int count = ck_find_targets(targets);
    if (argc != 2 || strcmp(argv[1], targets[0].name)) {
        printf("the argument must be this CPU's best target, which is %s\n", targets[0].name);
        return 2;
    }
    setbuf(stdout, NULL); /* A crash then follows the name of its test. */
    int passed = 0, failed = 0;
    for (const ck_target *target = targets; target < targets + count; target++)
        for (int i = 0; i < COUNT(tests); i++) {
            printf("%-8s float%d %-7s", target->name, CK_BITS, tests[i].name);
            failures = 0, target_in_use = target;
            tests[i].run(target->copies, ARITHMETIC_OF(target));
            puts(failures ? "\nFAILED" : "ok");
            failures ? failed++ : passed++;
        }
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}

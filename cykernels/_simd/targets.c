/* Which compiled targets this CPU can run. Built without any target's flags. */
#include "api.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Older compilers cannot ask __builtin_cpu_supports for it. */
static int has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

/* Family 6, model 0x55, which Cascade Lake and Cooper Lake share. */
static int is_skylake_server(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_is("intel") && __get_cpuid(1, &a, &b, &c, &d) && (a & 0xf0ff0) == 0x50650;
}
#endif

int ck_tuned_for_amd, ck_tuned_for_skylake;

#define OFFER(name)                                                                          \
    do {                                                                                     \
        extern const ck_moves ck_moves_##name;                                               \
        extern const ck_reals ck_reals32_##name, ck_reals64_##name;                          \
        found[count++] =                                                                     \
            (ck_target){#name, &ck_moves_##name, &ck_reals32_##name, &ck_reals64_##name};    \
    } while (0)

int ck_find_targets(ck_target *found) {
    int count = 0;
#if defined(__x86_64__)
    ck_tuned_for_amd = __builtin_cpu_is("amd") != 0;
    ck_tuned_for_skylake = is_skylake_server();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c()) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
            OFFER(avx512);
        OFFER(avx2);
    }
#elif defined(__aarch64__)
    OFFER(neon);
#endif
    OFFER(generic);
    return count;
}

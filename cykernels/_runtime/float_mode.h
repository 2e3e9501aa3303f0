/* A thread's floating-point mode: how it rounds, and whether it flushes subnormals to zero. */
#ifndef CK_FLOAT_MODE_H
#define CK_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
static inline uint64_t ck_float_mode(void) {
    uint32_t mxcsr;
    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr & ~0x3fu; /* The low bits only record exceptions. */
}

static inline void ck_set_float_mode(uint32_t mxcsr) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}
#elif defined(__aarch64__)
static inline uint64_t ck_float_mode(void) {
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return fpcr;
}

static inline void ck_set_float_mode(uint64_t fpcr) {
    __asm__ volatile("msr fpcr, %0" : : "r"(fpcr) : "memory");
}
#else /* Standard C can set only the rounding. */
#include <fenv.h>
#define ck_float_mode fegetround
#define ck_set_float_mode fesetround
#endif

#endif

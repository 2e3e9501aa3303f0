/* What each column adds to a pair's sum. */
#pragma once

#include "../vec/vec.h"

/* Zeros on both sides must add nothing, and swapping the sides must change no bit. */
INLINE vec add_term(ck_term term, vec x, vec w, vec sum) {
    switch (term) {
    case CK_PRODUCT: return mul_add(x, w, sum);
    case CK_SQUARE: return mul_add(w, w, sum);
    /* |x|^2 - 2 x.w + |w|^2 would cancel when the vectors are close. */
    case CK_SQUARED_DIFFERENCE: return mul_add(x - w, x - w, sum);
    }
    __builtin_unreachable();
}

#!/bin/sh
# `shunt test` excuses rounding in a folder case, and nothing else.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

while read -r flow folder expected behaviour; do
    run "$SHUNT" test "$folder" --flow "$flow"
    if [ "$expected" = passes ]; then
        ok "$flow: $behaviour" printed "# 1 passed"
    else
        ok "$flow: $behaviour" matched 1 '^# wrong output: '
    fi
done <<'END'
reference      sums/cancelled           passes a sum that cancels may be off by a rounding of its terms
reference      sums/cancelled_too_far   fails  but not by ten times that
reference      sums/one_value_off       fails  one value that is 0.2% off is wrong
reference      sums/no_sum              fails  a model with no sum has no such allowance
reference      sums/stated              fails  nor has a case that states its tolerance
reference      sums/beside_a_mask       fails  a huge value does not widen the others' tolerance
reference      deep/burst               passes errors may add up in one place of a deep model
reference      deep/one_value_off       fails  but not past 0.1% of a typical value
reference      deep/drift               fails  nor at an SNR of 76 dB
reference      halves/noise             fails  noise of 0.4% is wrong
reference/tf32 halves/noise             fails  also where there is no product to round
reference/fp16 halves/noise             passes noise of 0.4% is rounding
reference/fp16 halves/noise_with_a_tail passes and may have a tail
reference/fp16 halves/noise_and_a_fault fails  a value that stands out from the noise is wrong
reference/fp16 halves/one_value_off     fails  so is one that is 1% off among right ones
reference/fp16 halves/all_values_off    fails  noise of 2% is too much for one op
reference/fp16 deep/at_36_db            passes a deep model may score 36 dB
reference/fp16 deep/at_34_db            fails  but not 34 dB
reference/bf16 halves/all_values_off    passes noise of 2% is rounding
reference/bf16 halves/nan               fails  NaN never is
END
done_testing

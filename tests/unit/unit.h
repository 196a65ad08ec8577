/* What the unit tests share. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <check.h>
#include <stdint.h>
#include <string.h>

#define ck_assert_holds(text, part) ck_assert_msg(strstr(text, part), "'%s' lacks '%s'", text, part)

/* Seeded, so that a failure repeats. */
static inline size_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % limit;
}

void add_text_tests(TCase *tests);
void add_units_tests(TCase *tests);
void add_cron_tests(TCase *tests);
void add_frame_tests(TCase *tests);
void add_markdown_tests(TCase *tests);
void add_javascript_tests(TCase *tests);
void add_config_tests(TCase *tests);
void add_capture_tests(TCase *tests);
void add_walls_tests(TCase *tests);
void add_exchange_tests(TCase *tests);
void add_policy_tests(TCase *tests);
void add_audit_tests(TCase *tests);
void add_egress_tests(TCase *tests);
void add_kubernetes_tests(TCase *tests);
void add_pool_tests(TCase *tests);
void add_grade_tests(TCase *tests);
void add_turnstile_tests(TCase *tests);

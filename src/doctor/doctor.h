/* Proves the walls on this host: each as the warden sees it, and then with a probe that tries it. */
#pragma once

#include "backend/backend.h"

enum grade { GRADE_OK, GRADE_WAIVED, GRADE_WARN, GRADE_FAIL };

/* Its texts may come from a sandbox or an engine, and last only during the call. */
struct finding {
    const char *profile; /* NULL for the host */
    const char *check;
    enum grade grade;
    const char *detail;
    const char *remedy; /* NULL for none */
};

struct doctor {
    const sandpool_config *config;
    const struct profile *only; /* NULL for all */
    int64_t max_image_age_ms;   /* 0 for no failure, and a warning after a month */
    struct watch watch;
    void (*found)(void *context, const struct finding *finding);
    void *context;
};

/* Whatever goes wrong is a finding. */
void doctor_examine(const struct doctor *doctor);

/* probes.c: one profile's walls. Gives the cgroup version, or -1 if no sandbox started. */
int doctor_probe(const struct doctor *doctor, struct backend *backend, const struct profile *profile,
                 const struct image *image);

/* A failure whose detail and remedy are the two halves of an error's message. */
void doctor_report_error(const struct doctor *doctor, const char *profile, const char *check,
                         const sandpool_error *error);

/* Turns errors into findings. */
#include "doctor/doctor.h"

#include <string.h>

void doctor_report_error(const struct doctor *doctor, const char *profile, const char *check,
                         const sandpool_error *error)
{
    const char *message = sandpool_error_message(error);
    const char *remedy = strstr(message, "; ");
    const char *aside = strstr(message, ", so nothing ran");
    AUTO(buffer_free) struct buffer detail = {0};
    const char *end = remedy ? remedy : message + strlen(message);
    if (aside && aside < end) {
        buffer_append(&detail, message, (size_t)(aside - message));
        message = aside + strlen(", so nothing ran");
    }
    buffer_append(&detail, message, (size_t)(end - message));
    doctor->found(doctor->context, &(struct finding){profile, check, GRADE_FAIL, buffer_text(&detail),
                                                     remedy ? remedy + 2 : "mend that, and run doctor again"});
}

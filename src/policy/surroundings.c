#include "policy/surroundings.h"

#include <string.h>

bool policy_is_restricted(const struct profile *profile)
{
    const struct policy *policy = &profile->policy;
    return profile->languages.items || policy->allowed_imports.items || policy->allowed_commands.items ||
           policy->banned_imports.count > 0 || policy->banned_calls.count > 0;
}

int policy_check_variables(const struct profile *profile, const struct texts *variables, sandpool_error **error)
{
    const struct texts *allowed = &profile->policy.allowed_env;
    for (size_t i = 0; i < variables->count && (allowed->items || policy_is_restricted(profile)); i++) {
        const char *variable = variables->items[i];
        size_t length = strcspn(variable, "=");
        bool is_listed = false;
        for (size_t j = 0; allowed->items && j < allowed->count; j++)
            is_listed |= strlen(allowed->items[j]) == length && strncmp(allowed->items[j], variable, length) == 0;
        if (!is_listed)
            return fail_named(
                error, SANDPOOL_E_DENIED, "rejected",
                "profile '%s' does not take the variable %.*s; leave it out, or list it in policy.allowed_env",
                profile->name, (int)length, variable);
    }
    return 0;
}

static bool denies(const struct profile *profile, int permission)
{
    return permission == DENIED || (permission == ALLOWED_UNLESS_RESTRICTED && policy_is_restricted(profile));
}

int policy_check_import(const struct profile *profile, sandpool_error **error)
{
    if (denies(profile, profile->session.import))
        return fail_named(error, SANDPOOL_E_DENIED, "rejected",
                          "profile '%s' allows no import, since its variables can run code that policy has not seen; "
                          "name another profile, or set 'session: {import: allow}'",
                          profile->name);
    return 0;
}

int policy_check_processes(const struct profile *profile, sandpool_error **error)
{
    if (denies(profile, profile->policy.processes))
        return fail_named(
            error, SANDPOOL_E_DENIED, "rejected",
            "profile '%s' allows no processes, since policy cannot judge what is typed into one; send the "
            "code as a run, or set 'policy: {processes: allow}'",
            profile->name);
    return 0;
}

/* A durable session's place in the store, as its holder keeps it. All of this may block, so no lock may be held. */
#pragma once

#include "session/table.h"
#include "store/data.h"

/* Whether anything of the profile's sessions may be written to disk. */
int claim_check_profile(const struct profile *profile, sandpool_error **error);

int64_t claim_quota(sandpool_pool *pool, const struct tenant_name *tenant);

enum holding {
    KEEP_HOLDING,
    RELEASE_PARKED, /* with nothing lost */
    RELEASE_FORCED, /* the same, and past its tenant's quota too, or it would keep its sandbox for ever */
    RELEASE_LOST,   /* with whatever came after its last checkpoint */
};

/* Writes its facts, and makes `spool` its newest checkpoint unless that is NULL. The first call makes it durable. If
 * another daemon has taken the session, this fails, and claim_is_lost says so from then on. */
int claim_publish(struct session *session, const struct spool *spool, enum holding holding, sandpool_error **error);
int claim_confirm(struct session *session, sandpool_error **error); /* fails in the same way, and writes nothing */
bool claim_is_lost(struct session *session);

/* Whether its newest checkpoint has files with this fingerprint. */
bool claim_has_files(struct session *session, uint64_t fingerprint);

/* Deletes it from the store. For one that is not durable it does nothing. */
int claim_delete(struct session *session, sandpool_error **error);

/* For a shell. The first fails if another daemon holds it. The others give 1, or 0 if the shell is out of date. */
int shell_check_free(const struct session *shell, sandpool_error **error);
int shell_claim(struct session *shell, sandpool_error **error);
int shell_update(struct session *shell, sandpool_error **error);
int shell_delete(const struct session *shell, sandpool_error **error);

/* For an end that nobody asked for, which these record. After the second, a durable session goes on from its last
 * checkpoint. */
void session_expire(struct session *session, const char *reason);
void session_abandon(struct session *session, const char *reason);

#include "images/recipe.h"

#include "base/embed.h"
#include "base/json.h"
#include "base/tar.h"
#include "base/text.h"

#include <ctype.h>

EMBED(recipe_dockerfile, "Dockerfile.executor");
EMBED(recipe_polyglot, "images/Dockerfile.polyglot");
EMBED(recipe_requirements, "images/requirements.txt");
EMBED(recipe_full_requirements, "images/requirements-full.txt");

#define END_OF_SMALL "# The small image ends here."
#define START_OF_POLYGLOT "# The steps start here."

/* A slim base has no folders for manual pages, and packages that link a page there, as Java's do, fail without them. */
#define APT_STEP \
    "for section in 1 2 3 4 5 6 7 8 9; do mkdir -p /usr/share/man/man$section || exit; done; " \
    "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \"$@\" " \
    "&& rm -rf /var/lib/apt/lists/* /var/cache/apt/* && find / -xdev -type f -perm /6000 -exec chmod a-s {} +"
#define PIP_STEP "python3 -m pip install --no-cache-dir --cert /etc/ssl/certs/ca-certificates.crt \"$@\""

/* The packages are arguments of the script, and never part of it. */
static int add_step(FILE *dockerfile, const char *tool, const char *script, const struct texts *packages,
                    sandpool_error **error)
{
    if (packages->count == 0)
        return 0;
    struct json_writer json = {.stream = dockerfile};
    fputs("RUN ", dockerfile);
    json_open(&json, NULL, '[');
    json_put_text(&json, NULL, "sh");
    json_put_text(&json, NULL, "-c");
    json_put_text(&json, NULL, script);
    json_put_text(&json, NULL, tool);
    for (size_t i = 0; i < packages->count; i++) {
        const char *package = packages->items[i];
        if (!isalnum((unsigned char)*package) || (text_equal(tool, "apt") && strpbrk(package, " ,")))
            return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a package; give each its own --%s", package, tool);
        json_put_text(&json, NULL, package);
    }
    json_close(&json, ']');
    fputs("\n", dockerfile);
    return json_finish(&json) ? 0 : fail_memory(error);
}

static int write_dockerfile(const struct recipe *recipe, FILE *dockerfile, sandpool_error **error)
{
    const char *steps = recipe->only_extras ? "ARG BASE\nFROM ${BASE}\nARG PIP_INDEX_URL\n" : recipe_dockerfile;
    const char *end = recipe->is_small ? strstr(steps, END_OF_SMALL) : NULL;
    fwrite(steps, 1, end ? (size_t)(end - steps) : strlen(steps), dockerfile);
    if (recipe->is_polyglot)
        fputs(strstr(recipe_polyglot, START_OF_POLYGLOT), dockerfile);
    if (recipe->apt.count + recipe->pip.count == 0)
        return 0;
    fputs("USER 0\n", dockerfile);
    TRY(add_step(dockerfile, "apt", APT_STEP, &recipe->apt, error));
    TRY(add_step(dockerfile, "pip", PIP_STEP, &recipe->pip, error));
    fputs("USER 10001:10001\n", dockerfile);
    return 0;
}

int recipe_pack(const struct recipe *recipe, struct buffer *tar, struct digest *sources, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    FILE *dockerfile = buffer_stream(&text);
    if (!dockerfile)
        return fail_memory(error);
    int written = write_dockerfile(recipe, dockerfile, error);
    fclose(dockerfile);
    TRY(written);
    size_t size = text.size;
    buffer_append_text(&text, recipe_requirements);
    buffer_append_text(&text, recipe_full_requirements);
    if (text.failed)
        return fail_memory(error);
    *sources = digest_of(text.data, text.size);
    const struct tar_member members[] = {
        {"Dockerfile", text.data, .end = text.data + size},
        {"images/requirements.txt", recipe_requirements, .end = recipe_requirements_end},
        {"images/requirements-full.txt", recipe_full_requirements, .end = recipe_full_requirements_end},
    };
    return tar_write("", members, COUNT(members), tar) ? 0 : fail_memory(error);
}

/* sandpool image */
#include "backend/backend.h"
#include "base/files.h"
#include "base/id.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "images/recipe.h"
#include "images/scan.h"

#include <time.h>

enum { MOST_HELD = 16 << 10 };

struct building {
    const char *config_path, *profile, *base, *from, *name;
    bool small, polyglot, pull, no_cache, quiet, json;
    struct buffer apt, pip;
    struct buffer held; /* the latest progress, for when a quiet build fails */
    struct buffer id, repository;
    char date[16];
    const char *tag;
};

static void building_free(struct building *building)
{
    buffer_free(&building->apt);
    buffer_free(&building->pip);
    buffer_free(&building->held);
    buffer_free(&building->id);
    buffer_free(&building->repository);
}

static void hold_progress(void *context, const char *line)
{
    struct buffer *held = context;
    buffer_printf(held, "%s\n", line);
    while (held->size > MOST_HELD)
        buffer_drop_front(held, strcspn(held->data, "\n") + 1);
}

static struct texts texts_of(const struct buffer *values)
{
    return (struct texts){BUFFER_ITEMS(values, const char *), BUFFER_COUNT(values, const char *)};
}

static int check_names(struct building *building, sandpool_error **error)
{
    if (building->base && building->from)
        return fail(error, SANDPOOL_E_INVALID, "give --base or --from, and not both");
    building->base = building->from ? building->from : building->base ? building->base : RECIPE_BASE;
    if (!is_image_reference(building->base))
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not an image reference, such as " RECIPE_BASE,
                    building->base);
    if (building->small && building->polyglot)
        return fail(error, SANDPOOL_E_INVALID, "--polyglot needs the full image, for pytest; leave --small out");
    const char *name = building->name ? building->name : building->polyglot ? POLYGLOT_NAME : EXECUTOR_NAME;
    const char *colon = strchr(path_leaf(name), ':');
    buffer_append(&building->repository, name, colon ? (size_t)(colon - name) : strlen(name));
    building->tag = colon ? colon + 1 : "latest";
    if (!is_image_reference(name) || strchr(name, '@') || !is_name(building->tag) ||
        strpbrk(path_leaf(buffer_text(&building->repository)), "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return fail(error, SANDPOOL_E_INVALID, "--tag: '%.200s' is not NAME or NAME:TAG, with NAME in lower case",
                    name);
    strftime(building->date, sizeof building->date, "%F", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return 0;
}

/* The image gets its names last, so that nothing can start from one that failed its scan. */
static int build_scan_and_tag(struct building *building, struct backend *backend, const struct profile *profile,
                              const struct build_order *order, sandpool_error **error)
{
    const struct watch watch = {-1, building->quiet ? hold_progress : console_progress, &building->held};
    const char *repository = buffer_text(&building->repository);
    if (!backend->ops->build_image)
        return fail(error, SANDPOOL_E_INVALID,
                    "only Docker and Podman build images; use a config without engine.backend");
    TRY(backend->ops->build_image(backend, order, &watch, &building->id, error));
    TRY(scan_image(profile, building->id.data, &watch, error));
    TRY(backend->ops->tag_image(backend, building->id.data, repository, building->date, error));
    return backend->ops->tag_image(backend, building->id.data, repository, building->tag, error);
}

static int build(struct building *building, sandpool_error **error)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(buffer_free) struct buffer context = {0};
    const struct profile *profile = NULL;
    struct digest sources;
    TRY(check_names(building, error));
    TRY(console_load_config(building->config_path, &config, error));
    TRY(config_need_profile(config, building->profile, &profile, error));
    if (sodium_init() < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start libsodium");
    const struct recipe recipe = {building->from != NULL, texts_of(&building->apt), texts_of(&building->pip),
                                  building->small, building->polyglot};
    TRY(recipe_pack(&recipe, &context, &sources, error));
    sources.text[16] = '\0';
    const struct build_order order = {&context, building->base, sources.text, building->pull, building->no_cache};
    struct backend *backend = NULL;
    TRY(backend_open(config, id_random().text, -1, &backend, error));
    int built = build_scan_and_tag(building, backend, profile, &order, error);
    backend->ops->close(backend);
    return built;
}

static void print_result(const struct building *building)
{
    const char *repository = buffer_text(&building->repository);
    struct json_writer json = {.stream = stdout};
    if (building->json) {
        json_open(&json, NULL, '{');
        json_put_text(&json, "id", building->id.data);
        json_open(&json, "tags", '[');
        json_put_format(&json, NULL, "%s:%s", repository, building->date);
        json_put_format(&json, NULL, "%s:%s", repository, building->tag);
        json_close(&json, ']');
        json_close(&json, '}');
        putchar('\n');
    } else if (!building->quiet) {
        printf("built %s:%s, which is now %s:%s too\n", repository, building->date, repository, building->tag);
    }
}

int command_image(int argc, char **argv)
{
    AUTO(building_free) struct building building = {0};
    const struct flag flags[] = {
        {"pip", "SPEC", "one more Python package; may be repeated", .values = &building.pip},
        {"apt", "PACKAGE", "one more Debian package; may be repeated", .values = &building.apt},
        {"small", NULL, "leave out IPython, scipy, git, npm and the other tools", .is_set = &building.small},
        {"polyglot", NULL, "add C, C++, Go, Java, Rust and TypeScript, as " POLYGLOT_IMAGE,
         .is_set = &building.polyglot},
        {"base", "REF", "Debian 12 or newer; by default debian:bookworm-slim", .value = &building.base},
        {"from", "IMAGE", "only add the packages, to this executor image", .value = &building.from},
        {"tag", "NAME", "by default " EXECUTOR_NAME ":latest", .value = &building.name},
        {"pull", NULL, "pull the base first", .is_set = &building.pull},
        {"no-cache", NULL, "redo every step, which picks up security fixes", .is_set = &building.no_cache},
        {"profile", "NAME", "whose rotation.scan the image must pass", .value = &building.profile},
        {"quiet", NULL, "print nothing unless it fails, as for cron", .is_set = &building.quiet},
        {"json", NULL, "print the id and the tags as JSON", .is_set = &building.json},
        {"config", "FILE", "the config file", .value = &building.config_path},
        {0},
    };
    const struct usage usage = {"sandpool image build [OPTION...]\n\nBuilds the image that blocks run in, and tags it "
                                "with today's date too.",
                                flags, .notes = "A running daemon takes it up at its next rotation."};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(buffer_free) struct buffer operands = {0};
    int result = options_parse(argc, argv, &usage, &operands, &error);
    if (result == 0 && (texts_of(&operands).count != 1 || !text_equal(*texts_of(&operands).items, "build")))
        result = fail(&error, SANDPOOL_E_INVALID, "the one action is 'build'; see 'sandpool image --help'");
    if (result == 0 && (result = build(&building, &error)) == 0)
        print_result(&building);
    if (result < 0)
        fputs(buffer_text(&building.held), stderr);
    return console_exit_code(result, error);
}

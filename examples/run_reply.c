/* Runs a model's reply with libsandpool, and prints what came of it.
 *
 *     cc examples/run_reply.c $(PKG_CONFIG_PATH=build pkg-config --cflags --libs sandpool) -o run_reply
 *     LD_LIBRARY_PATH=build ./run_reply
 */
#include <sandpool/sandpool.h>
#include <stdio.h>
#include <string.h>

static const char reply[] = "This adds up the column:\n"
                            "```python\n"
                            "total = sum(int(line) for line in open('numbers.txt'))\n"
                            "print('total:', total)\n"
                            "open('total.txt', 'w').write(str(total))\n"
                            "```\n";
static const char numbers[] = "1\n2\n39\n";

static void print_result(const sandpool_result *result)
{
    printf("status: %s\n%s", sandpool_status_name(sandpool_result_status(result)),
           sandpool_result_output(result, NULL));
    if (sandpool_result_hint(result))
        printf("hint: %s\n", sandpool_result_hint(result));
    const sandpool_file *file = NULL;
    for (size_t i = 0; (file = sandpool_result_file(result, i)); i++)
        if (sandpool_file_bytes(file))
            printf("%s holds %.*s\n", sandpool_file_path(file), (int)sandpool_file_size(file),
                   (const char *)sandpool_file_bytes(file));
}

static int run(sandpool_pool *pool, sandpool_request *request, sandpool_error **error)
{
    sandpool_result *result = NULL;
    sandpool_request_keep_files(request);
    if (sandpool_request_set_markdown(request, reply, strlen(reply), error) < 0 ||
        sandpool_request_add_file(request, "numbers.txt", numbers, strlen(numbers), error) < 0 ||
        sandpool_run(pool, request, &result, error) < 0)
        return 125;
    print_result(result);
    int exit_code = sandpool_result_exit_code(result);
    sandpool_result_free(result);
    return exit_code;
}

int main(void)
{
    sandpool_error *error = NULL;
    sandpool_config *config = NULL;
    sandpool_pool *pool = NULL;
    sandpool_request *request = NULL;
    int exit_code = 125;
    if (sandpool_config_load(NULL, &config, &error) == 0 && sandpool_pool_open(config, &pool, &error) == 0 &&
        sandpool_request_new(&request, &error) == 0)
        exit_code = run(pool, request, &error);
    if (error)
        fprintf(stderr, "%s\n", sandpool_error_message(error));
    sandpool_error_free(error);
    sandpool_request_free(request);
    sandpool_pool_close(pool);
    sandpool_config_free(config);
    return exit_code;
}

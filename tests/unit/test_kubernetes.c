/* tests/kubernetes runs a real cluster. These cover what that does not produce. */
#include "backend/kubernetes/status.h"
#include "backend/kubernetes/websocket.h"
#include "backend/network_test.h"
#include "config/kubeconfig.h"
#include "unit.h"
#include "wire/seal.h"

#include <sodium.h>
#include <sys/param.h>

START_TEST(a_seal_does_not_depend_on_the_pieces)
{
    uint64_t random = (uint64_t)_i;
    char bytes[1000] = {0};
    uint8_t whole[sizeof bytes];
    struct seal seal = {.key = {1, 2, 3}};
    for (size_t at = 0, piece = 0; at < sizeof bytes; at += piece) {
        piece = random_below(&random, 150);
        piece = MIN(piece, sizeof bytes - at);
        seal_apply(&seal, bytes + at, piece);
    }
    crypto_stream_chacha20(whole, sizeof whole, (const uint8_t[8]){0}, seal.key);
    ck_assert_mem_eq(bytes, whole, sizeof whole);
}

START_TEST(messages_may_be_cut_anywhere)
{
    static const char stream[] = "\x82\x01\x01"                     /* an empty message */
                                 "\x02\x00\x00\x03\x01hi"           /* the channel in a later fragment */
                                 "\x89\x02pi"                       /* a ping between fragments */
                                 "\x80\x7E\x00\x01!"                /* the two longer forms of a size */
                                 "\x82\x7F\0\0\0\0\0\0\0\x03\x02no" /* stderr */
                                 "\x82\x03\x03{}"                   /* the status */
                                 "\x82\x02\x01.\x88\x00\x82\x02\x01x";
    AUTO(websocket_free) struct websocket websocket = {0};
    AUTO(buffer_free) struct buffer kept = {0};
    uint64_t random = (uint64_t)_i;
    for (size_t at = 0, size = 0; at < sizeof stream - 1; at += size) {
        char piece[16];
        size = 1 + random_below(&random, sizeof piece);
        size = MIN(size, sizeof stream - 1 - at);
        memcpy(piece, stream + at, size);
        ssize_t got = websocket_unpack(&websocket, piece, size);
        buffer_append(&kept, piece, got > 0 ? (size_t)got : 0);
    }
    ck_assert_str_eq(buffer_text(&kept), "hi!.");
    ck_assert_str_eq(buffer_text(&websocket.last_words), "no");
    ck_assert(websocket.has_ended);
    const char *pong = websocket.outgoing.data;
    ck_assert(websocket.outgoing.size == 8 && !memcmp(pong, "\x8A\x82", 2) && (pong[6] ^ pong[2]) == 'p');
}

static const char *const broken_frames[] = {"\x81\x01x", "\x82\x81xxxxx", "\x89\x7E\x01\x01", "\x88\x02\x03\xE8"};

START_TEST(a_frame_that_no_server_sends_ends_the_stream)
{
    AUTO(websocket_free) struct websocket websocket = {0};
    AUTO(free_p) char *bytes = strdup(broken_frames[_i]);
    ck_assert_int_eq(websocket_unpack(&websocket, bytes, strlen(bytes)), -1);
}

#define WARDEN(state) "{'status': {'containerStatuses': [{'name': 'warden', 'state': " state "}]}}"

static const struct {
    const char *pod, *words;
    int verdict;
} pods[] = {
    {"{}", "", 0},
    {WARDEN("{'running': {}}"), "", 1},
    {WARDEN("{'waiting': {'reason': 'PodInitializing'}}"), "PodInitializing", 0},
    {WARDEN("{'waiting': {'reason': 'ErrImageNeverPull'}}"), "ErrImageNeverPull", SANDPOOL_E_NOT_FOUND},
    {WARDEN("{'waiting': {'reason': 'ErrImagePull', 'message': 'a: not found'}}"), "a: not", SANDPOOL_E_NOT_FOUND},
    {WARDEN("{'waiting': {'reason': 'ErrImagePull', 'message': '429'}}"), "429", SANDPOOL_E_ENGINE},
    {WARDEN("{'waiting': {'reason': 'CreateContainerConfigError'}}"), "ConfigError", SANDPOOL_E_ENGINE},
    {WARDEN("{'terminated': {'reason': 'OOMKilled', 'exitCode': 137}}"), "OOMKilled", SANDPOOL_E_SANDBOX},
    {"{'status': {'phase': 'Failed', 'reason': 'Evicted', 'message': 'low on memory'}}", "Evicted: low on memory",
     SANDPOOL_E_SANDBOX},
    {"{'metadata': {'deletionTimestamp': 'now'}}", "deleted", SANDPOOL_E_SANDBOX},
};

START_TEST(a_status_is_judged)
{
    AUTO(json_object_put_p) json_object *pod = json_tokener_parse(pods[_i].pod);
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(buffer_free) struct buffer why = {0};
    ck_assert_int_eq(status_judge(pod, false, &why, &error), pods[_i].verdict);
    ck_assert_holds(error ? sandpool_error_message(error) : buffer_text(&why), pods[_i].words);
}

START_TEST(the_network_test_tells_a_listener_from_none)
{
    struct test_listener target = {0};
    ck_assert_int_eq(test_listener_open(&target, "127.0.0.1", NULL), 0);
    const struct test_listener was = target;
    for (int i = 0; i < SOMAXCONN + 10; i++)
        ck_assert_int_eq(network_test(target.address, true, NULL), true);
    test_listener_close(&target);
    ck_assert_int_eq(network_test(was.address, false, NULL), true);
    ck_assert_int_eq(network_test("localhost:1", false, NULL), SANDPOOL_E_INVALID);
}

/* Gives its path, which lasts as long as the test's process. */
static const char *file_of(const char *text, struct buffer *paths)
{
    FILE *file = tmpfile();
    ck_assert(file && fputs(text, file) >= 0 && fflush(file) == 0);
    buffer_printf(paths, "%s/dev/fd/%d", paths->size ? ":" : "", dup(fileno(file)));
    fclose(file);
    return paths->data;
}

#define CONTEXT "current-context: b\ncontexts: [{name: a}, {name: b, context: {cluster: c, user: u}}]\n"

START_TEST(kubeconfigs_merge_and_the_first_wins)
{
    AUTO(kubeconfig_free) struct kubeconfig said = {0};
    AUTO(buffer_free) struct buffer paths = {0};
    buffer_append_text(&paths, "/absent");
    file_of("\xEF\xBB\xBF"
            "clusters:\r\n- name: c\r\n  cluster:\r\n    server: https://first\r\n"
            "    certificate-authority: ca.pem\r\n    insecure-skip-tls-verify: False\r\n",
            &paths);
    file_of(CONTEXT "clusters: [{name: c, cluster: {server: second}}]\n"
                    "users: [{name: u, user: {exec: {command: aws, args: [a b], env: null}}}]\n",
            &paths);
    ck_assert_int_eq(kubeconfig_load(paths.data, &said, NULL), 0);
    ck_assert_str_eq(said.server, "https://first");
    ck_assert_str_eq(said.authority_file, "/dev/fd/ca.pem");
    ck_assert(!strcmp(said.plugin[2], "aws") && !strcmp(said.plugin[3], "a b") && !said.plugin[4] && !said.namespace);
}

static const char *const bad_kubeconfigs[][2] = {
    {"", "has no current-context"},
    {"[a]", "has no current-context"},
    {"current-context: x", "no context named x"},
    {CONTEXT, "no cluster named c"},
    {CONTEXT "clusters: [{name: c, cluster: {server: [a]}}]", ":3: 'server' takes a single value"},
    {CONTEXT "clusters: [{name: c, cluster: {insecure-skip-tls-verify: true}}]", "does not take 'insecure-skip"},
    {CONTEXT "clusters: [{name: c, cluster: {}}]\nusers: [{name: u, user: {}}]", "has no server"},
};

START_TEST(a_bad_kubeconfig_names_its_fault)
{
    AUTO(kubeconfig_free) struct kubeconfig said = {0};
    AUTO(buffer_free) struct buffer paths = {0};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    ck_assert_int_eq(kubeconfig_load(file_of(bad_kubeconfigs[_i][0], &paths), &said, &error), SANDPOOL_E_INVALID);
    ck_assert_holds(sandpool_error_message(error), bad_kubeconfigs[_i][1]);
}

void add_kubernetes_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_seal_does_not_depend_on_the_pieces, 0, 5);
    tcase_add_loop_test(tests, messages_may_be_cut_anywhere, 0, 20);
    tcase_add_loop_test(tests, a_frame_that_no_server_sends_ends_the_stream, 0, COUNT(broken_frames));
    tcase_add_loop_test(tests, a_status_is_judged, 0, COUNT(pods));
    tcase_add_test(tests, the_network_test_tells_a_listener_from_none);
    tcase_add_test(tests, kubeconfigs_merge_and_the_first_wins);
    tcase_add_loop_test(tests, a_bad_kubeconfig_names_its_fault, 0, COUNT(bad_kubeconfigs));
}

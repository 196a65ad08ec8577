#include "egress/head.h"
#include "egress/proxy.h"
#include "egress/rules.h"
#include "unit.h"

static sandpool_config *listing(const char *entries, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    sandpool_config *config = NULL;
    buffer_printf(&text, "profiles: {default: {egress: [%s]}}", entries);
    config_parse("", text.data, text.size, &config, error);
    return config;
}

static const struct {
    const char *entries, *wanted;
    bool allowed;
} hosts[] = {
    {"", "a.org:443", false},
    {"a.org", "a.org:443", true},
    {"A.Org.", "a.ORG.:80", true},
    {"a.org", "a.org:8080", false},
    {"a.org:8080", "a.org:443", false},
    {"a.org", "b.a.org:443", false},
    {"a.org", "a.org.evil.org:443", false},
    {"'*.a.org'", "c.b.a.org:443", true},
    {"'*.a.org'", "a.org:443", false},
    {"'*.a.org'", "evila.org:443", false},
    {"'*.a.org'", "evil.org/.a.org:443", false},
    {"'*'", "b.org:443", true},
    {"'*'", "b.org:22", false},
    {"a.org", "8.8.8.8:443", false},
    {"10.1.0.0/16:5432", "10.1.255.3:5432", true},
    {"10.1.0.0/16:5432", "[::ffff:10.1.0.1]:5432", true},
    {"10.1.0.0/16:5432", "10.2.0.1:5432", false},
    {"10.1.0.0/16", "inside.corp:443", false},
    {"'fd00::1'", "[FD00:0::1]:443", true},
    {"'[fd00::/8]:22'", "[fd12::1]:22", true},
    {"'::/0'", "10.0.0.1:443", false},
};

START_TEST(only_listed_hosts_may_be_asked_for)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = listing(hosts[_i].entries, NULL);
    struct endpoint wanted;
    ck_assert(config && endpoint_parse(hosts[_i].wanted, strlen(hosts[_i].wanted), &wanted));
    ck_assert_int_eq(egress_allows_host(&config->profiles->egress, &wanted), hosts[_i].allowed);
}

static const char *const private_addresses[] = {
    "0.0.0.0",
    "10.255.255.255",
    "100.64.0.0",
    "100.100.100.200",
    "127.0.0.1",
    "169.254.169.254",
    "172.16.0.0",
    "172.31.255.255",
    "192.0.0.192",
    "192.168.1.1",
    "198.19.0.1",
    "224.0.0.1",
    "255.255.255.255",
    "168.63.129.16",
    "::",
    "::1",
    "::ffff:127.0.0.1",
    "::127.0.0.1",
    "64:ff9b::10.0.0.1",
    "64:ff9b:1::1",
    "fe80::1",
    "fd00:ec2::254",
    "ff02::1",
    "2002:7f00:1::",
    "2001::1",
};
static const char *const public_addresses[] = {
    "1.1.1.1",    "9.255.255.255",   "11.0.0.0",       "100.128.0.0",      "172.15.255.255",
    "172.32.0.0", "223.255.255.255", "::ffff:1.1.1.1", "64:ff9b::1.1.1.1", "2606:4700::1",
};

static bool may_dial(const char *entries, const char *text, uint16_t port)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = listing(entries, NULL);
    struct in6_addr address;
    ck_assert(config && address_parse(text, &address));
    return egress_allows_address(&config->profiles->egress, &address, port);
}

START_TEST(a_private_address_must_be_listed_itself)
{
    char entry[64];
    snprintf(entry, sizeof entry, "'%s'", private_addresses[_i]);
    ck_assert(!may_dial("'*', a.org", private_addresses[_i], 443));
    ck_assert(may_dial(entry, private_addresses[_i], 443));
    ck_assert(!may_dial(entry, private_addresses[_i], 22));
}

START_TEST(a_public_address_needs_no_entry)
{
    ck_assert(may_dial("a.org", public_addresses[_i], 443));
}

static const char *const bad_entries[] = {
    "https://a.org", "a.org/simple", "a.org:0", "a.org:65536", "'a.org:'",   "'a.*.org'",         "'*a.org'",
    "10.0.0.256",    "10.0.0.0/33",  "'[::1'",  "a b",         "''",         "{allow: a.org}",    "false",
    "None",          "TRUE",         "off",     "all",         "10.1.2.3/8", "'[fd00::1/8]:443'", "'a.org: 443'"};

START_TEST(a_bad_entry_is_refused)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    ck_assert_ptr_null(listing(bad_entries[_i], &error));
    ck_assert_holds(sandpool_error_message(error), "egress");
}

static const struct {
    const char *bytes;
    const char *host;
    enum head_kind kind;
    int port;
    const char *left;
} heads[] = {
    {"CONNECT A.org:443 HTTP/1.1\r\nHost: b.org\r\n\r\nearly", "a.org", HEAD_CONNECT, 443, "early"},
    {"GET http://listed.org@a.org?q HTTP/1.1\r\nhost: b.org\r\nProxy-Authorization: x\r\nConnection: keep-alive\r\n"
     "Accept: */*\r\n\r\nbody",
     "a.org", HEAD_PLAIN, 80, "GET /?q HTTP/1.1\r\nHost: a.org\r\nConnection: close\r\nAccept: */*\r\n\r\nbody"},
    {"GET HTTP://[::1]:81/a@b HTTP/1.0\r\n\r\n", "::1", HEAD_PLAIN, 81,
     "GET /a@b HTTP/1.0\r\nHost: [::1]:81\r\nConnection: close\r\n\r\n"},
    {"CONNECT a.org:443 HTTP/1.1\r\n", .kind = HEAD_INCOMPLETE},
    {"CONNECT a.org HTTP/1.1\r\n\r\n", .kind = HEAD_MALFORMED},
    {"GET / HTTP/1.1\r\nHost: a.org\r\n\r\n", .kind = HEAD_MALFORMED},
    {"GET https://a.org/ HTTP/1.1\r\n\r\n", .kind = HEAD_MALFORMED},
    {"\r\n\r\n", .kind = HEAD_MALFORMED},
};

START_TEST(a_head_names_its_host)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    struct endpoint wanted;
    buffer_append_text(&bytes, heads[_i].bytes);
    ck_assert_int_eq(head_read(&bytes, &wanted), heads[_i].kind);
    if (heads[_i].host) {
        ck_assert_str_eq(wanted.host, heads[_i].host);
        ck_assert_int_eq(wanted.port, heads[_i].port);
        ck_assert_str_eq(buffer_text(&bytes), heads[_i].left);
    }
}

START_TEST(the_final_status_line_is_found_however_the_reply_is_cut)
{
    static const char reply[] = "HTTP/1.1 100 Continue\r\nLong-Name: 2\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n";
    struct reply_start start = {0};
    size_t cut = (size_t)_i;
    size_t place = head_follow_reply(&start, reply, cut);
    place = place ? place : cut + head_follow_reply(&start, reply + cut, strlen(reply) - cut);
    ck_assert_str_eq(reply + place, "A: b\r\n");
}

static int count_event(void *count, const struct egress_event *event)
{
    (void)event;
    ++*(int *)count;
    return -1;
}

static bool tell(struct egress_proxy *proxy, struct tunnel_message message)
{
    AUTO(buffer_free) struct buffer fields = {0};
    frame_add_number(&fields, message.id);
    frame_add_number(&fields, message.word);
    frame_add_number(&fields, message.count);
    char *room = buffer_reserve(&fields, message.size);
    memset(room, 'x', message.size);
    buffer_commit(&fields, message.size);
    return egress_receive(proxy, (struct frame){FRAME_TUNNEL, fields.data, .size = fields.size});
}

START_TEST(a_forged_warden_is_held_to_the_limits)
{
    AUTO(buffer_free) struct buffer outbox = {0};
    int events = 0;
    AUTO(egress_close_p)
    struct egress_proxy *proxy =
        egress_open(&(struct egress_list){0}, (struct egress_log){count_event, &events}, &outbox);
    for (uint64_t id = 1; id <= 20000; id++)
        ck_assert(tell(proxy, (struct tunnel_message){id, .word = TUNNEL_OPEN}));
    ck_assert_int_eq(events, 5001 - TUNNELS);
    ck_assert(!tell(proxy, (struct tunnel_message){1, .word = TUNNEL_OPEN}));
    ck_assert(!tell(proxy, (struct tunnel_message){2, TUNNEL_PASSED, .count = 1}));
    ck_assert(!tell(proxy, (struct tunnel_message){3, TUNNEL_DATA, .size = TUNNEL_WINDOW + 1}));
    ck_assert(!tell(proxy, (struct tunnel_message){4, .word = TUNNEL_WORDS}));
    ck_assert(tell(proxy, (struct tunnel_message){5, TUNNEL_DATA, .size = HEAD_MOST_BYTES}));
    ck_assert_int_eq(events, 5002 - TUNNELS);
}

void add_egress_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_listed_hosts_may_be_asked_for, 0, COUNT(hosts));
    tcase_add_loop_test(tests, a_private_address_must_be_listed_itself, 0, COUNT(private_addresses));
    tcase_add_loop_test(tests, a_public_address_needs_no_entry, 0, COUNT(public_addresses));
    tcase_add_loop_test(tests, a_bad_entry_is_refused, 0, COUNT(bad_entries));
    tcase_add_loop_test(tests, a_head_names_its_host, 0, COUNT(heads));
    tcase_add_loop_test(tests, the_final_status_line_is_found_however_the_reply_is_cut, 0, 60);
    tcase_add_test(tests, a_forged_warden_is_held_to_the_limits);
}

#include "offload/lambda_keys.h"

#include "base/calendar.h"
#include "base/environment.h"
#include "base/text.h"

#define TOKEN_FILE "AWS_WEB_IDENTITY_TOKEN_FILE"
#define ROLE "AWS_ROLE_ARN"

static int assume_role(const struct offload_settings *settings, int cancel_fd, struct buffer *secrets, int64_t *life_s,
                       sandpool_error **error)
{
    static const char *const elements[] = {"AccessKeyId", "SecretAccessKey", "SessionToken"};
    const char *session = environment_value("AWS_ROLE_SESSION_NAME");
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(buffer_free) struct buffer url = {0};
    AUTO(buffer_free) struct buffer form = {0};
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(pass_read_file(environment_value(TOKEN_FILE), &text, error));
    if (settings->identity_endpoint)
        buffer_printf(&url, "%s/", settings->identity_endpoint);
    else
        buffer_printf(&url, "https://sts.%s.amazonaws.com/", settings->region);
    buffer_append_text(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    http_escape(&form, environment_value(ROLE));
    buffer_append_text(&form, "&RoleSessionName=");
    http_escape(&form, session ? session : "sandpool");
    buffer_append_text(&form, "&WebIdentityToken=");
    http_escape(&form, text.data);
    TRY(pass_request(&url, (struct http_request){"POST", .body = &form}, cancel_fd, &reply, error));
    for (size_t i = 0; i < COUNT(elements); i++) {
        aws_next_element(buffer_text(&reply.body), elements[i], &text);
        if (!pass_is_word(buffer_text(&text)))
            return provider_fail_unavailable(error, "the reply of AWS's token service has no %s", elements[i]);
        buffer_append(secrets, text.data, text.size + 1);
    }
    int64_t end_ms = 0;
    aws_next_element(buffer_text(&reply.body), "Expiration", &text);
    *life_s = parse_time(buffer_text(&text), &end_ms) ? end_ms / 1000 - time(NULL) : 0;
    return 0;
}

/* Each time, since another program may renew them. */
static int read_profile(const char *name, struct buffer *text, struct aws_keys *keys, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    user_folder("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", &path);
    int read = aws_keys_read(buffer_text(&path), name, text, keys);
    return aws_keys_exist(*keys)
               ? 0
               : provider_fail_unavailable(error,
                                           "there are no keys for AWS under [%.80s] in %s%s%s; put them there, or set "
                                           "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or " TOKEN_FILE " and " ROLE,
                                           name, buffer_text(&path), read < 0 ? ": " : "",
                                           read < 0 ? strerror(-read) : "");
}

int lambda_find_keys(struct passes *passes, const struct offload_settings *settings, int cancel_fd, struct buffer *text,
                     struct aws_keys *keys, sandpool_error **error)
{
    const char *usual = environment_value("AWS_PROFILE");
    if (settings->aws_profile)
        return read_profile(settings->aws_profile, text, keys, error);
    if (aws_keys_exist(*keys = aws_keys_of_environment()))
        return 0;
    if (!environment_value(TOKEN_FILE) || !environment_value(ROLE))
        return read_profile(usual ? usual : "default", text, keys, error);
    TRY(passes_get(passes, settings, assume_role, cancel_fd, text, error));
    keys->id = text->data;
    keys->secret = strchr(keys->id, '\0') + 1;
    keys->token = strchr(keys->secret, '\0') + 1;
    return 0;
}

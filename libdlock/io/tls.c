#include "io/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

enum { RECORD_SIZE = 16 * 1024 };

struct tls {
    SSL *ssl;
};

/* Leaves the thread's error queue empty, since the application may use OpenSSL too. */
static const char *take_reason(void)
{
    unsigned long first = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_GET_LIB(first) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(first))
                                                           : ERR_reason_error_string(first);
    return reason ? reason : "the server ended the session";
}

static int bad_file(dlock_error *error, const char *option, const char *path)
{
    return error_set(error, DLOCK_INVALID, "cannot use %s=%s (%s): give a readable PEM file",
                     option, path, take_reason());
}

static int configure(SSL_CTX *context, const struct io_tls *files, dlock_error *error)
{
    const char *key_file = files->key_file ? files->key_file : files->cert_file;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* Otherwise an encrypted key makes OpenSSL ask at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (!files->ca_file)
        SSL_CTX_set_default_verify_paths(context);
    else if (!SSL_CTX_load_verify_locations(context, files->ca_file, NULL))
        return bad_file(error, "tls_ca_file", files->ca_file);
    if (files->cert_file && !SSL_CTX_use_certificate_chain_file(context, files->cert_file))
        return bad_file(error, "tls_cert_file", files->cert_file);
    if (key_file && (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) ||
                     !SSL_CTX_check_private_key(context)))
        return bad_file(error, "tls_key_file", key_file);
    return DLOCK_OK;
}

static bool prepare(SSL *ssl, const char *name)
{
    BIO *in = BIO_new(BIO_s_mem());
    BIO *out = BIO_new(BIO_s_mem());
    SSL_set_bio(ssl, in, out);
    SSL_set_connect_state(ssl);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool named = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) ||
                 (SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name));
    ERR_clear_error();
    return in && out && named;
}

int tls_new(struct tls **made, const struct io_tls *files, const char *host, dlock_error *error)
{
    struct tls *tls = calloc(1, sizeof *tls);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    int code = tls && context ? configure(context, files, error) : error_no_memory(error);
    if (tls && code == DLOCK_OK) {
        tls->ssl = SSL_new(context);
        if (!tls->ssl || !prepare(tls->ssl, files->server_name ? files->server_name : host))
            code = error_no_memory(error);
    }
    SSL_CTX_free(context);
    if (code)
        tls_free(tls);
    else
        *made = tls;
    return code;
}

void tls_free(struct tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    free(tls);
}

bool tls_established(const struct tls *tls)
{
    return SSL_is_init_finished(tls->ssl);
}

static void collect_output(struct tls *tls, struct buffer *wire)
{
    BIO *out = SSL_get_wbio(tls->ssl);
    char *bytes = NULL;
    long size = BIO_get_mem_data(out, &bytes);
    buffer_append(wire, bytes, (size_t)size);
    (void)BIO_reset(out);
}

static int explain_failure(struct tls *tls, dlock_error *error)
{
    long verdict = SSL_get_verify_result(tls->ssl);
    int number = ERR_GET_REASON(ERR_peek_error());
    const char *reason = take_reason();
    if (verdict != X509_V_OK)
        return error_set(error, DLOCK_DENIED,
                         "its TLS certificate was refused (%s): check the host name, or give "
                         "tls_ca_file or tls_server_name",
                         X509_verify_cert_error_string(verdict));
    if (number > SSL_AD_REASON_OFFSET && number != SSL_R_TLSV1_ALERT_INTERNAL_ERROR)
        return error_set(error, DLOCK_DENIED,
                         "it refused the TLS session (%s): if it wants a client certificate, check "
                         "tls_cert_file and tls_key_file",
                         reason);
    return error_set(error, DLOCK_UNAVAILABLE, "TLS failed (%s)%s", reason,
                     tls_established(tls) ? "" : ": check that this port speaks TLS");
}

int tls_receive(struct tls *tls, const char *bytes, size_t size, struct buffer *plain,
                struct buffer *wire, dlock_error *error)
{
    ERR_clear_error();
    if (size && BIO_write(SSL_get_rbio(tls->ssl), bytes, (int)size) != (int)size)
        return error_no_memory(error);
    char record[RECORD_SIZE];
    int got;
    while ((got = SSL_read(tls->ssl, record, sizeof record)) > 0)
        buffer_append(plain, record, (size_t)got);
    if (SSL_get_error(tls->ssl, got) != SSL_ERROR_WANT_READ)
        return explain_failure(tls, error);
    collect_output(tls, wire);
    return plain->failed ? error_no_memory(error) : DLOCK_OK;
}

void tls_send(struct tls *tls, struct buffer *plain, struct buffer *wire)
{
    size_t written = 0;
    if (plain->failed ||
        (plain->size && !SSL_write_ex(tls->ssl, plain->bytes, plain->size, &written))) {
        ERR_clear_error();
        wire->failed = true;
    }
    buffer_consume(plain, plain->size);
    collect_output(tls, wire);
}

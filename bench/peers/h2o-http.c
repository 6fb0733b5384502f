/* HTTP/1.1 and HTTP/2 on libh2o's own event loop, answered by an in-process handler.
 * The arguments are the port to listen on, on 127.0.0.1, and for TLS a certificate and its key. */

#define H2O_USE_LIBUV 0
#include <arpa/inet.h>
#include <errno.h>
#include <h2o.h>
#include <netinet/tcp.h>
#include <signal.h>

static h2o_globalconf_t config;
static h2o_context_t context;
static h2o_accept_ctx_t acceptor;
static char large[1 << 20];

static int answer(h2o_handler_t *handler, h2o_req_t *request)
{
    static h2o_generator_t generator;
    h2o_iovec_t body = h2o_iovec_init(H2O_STRLIT("Hello, World!"));
    h2o_iovec_t type = h2o_iovec_init(H2O_STRLIT("text/plain")), path = request->path_normalized;

    if (path.len > 7 && memcmp(path.base, "/users/", 7) == 0) {
        body = h2o_concat(&request->pool, h2o_iovec_init(H2O_STRLIT("{\"id\":\"")),
                          h2o_iovec_init(path.base + 7, path.len - 7), h2o_iovec_init(H2O_STRLIT("\"}")));
        type = h2o_iovec_init(H2O_STRLIT("application/json"));
    } else if (h2o_memis(path.base, path.len, H2O_STRLIT("/bytes/1048576"))) {
        body = h2o_iovec_init(large, sizeof large);
    }

    request->res.status = 200;
    request->res.reason = "OK";
    request->res.content_length = body.len;
    h2o_add_header(&request->pool, &request->res.headers, H2O_TOKEN_CONTENT_TYPE, NULL, type.base, type.len);
    h2o_start_response(request, &generator);
    h2o_send(request, &body, 1, H2O_SEND_STATE_FINAL);
    return 0;
}

static void accept_waiting(h2o_socket_t *listener, const char *error)
{
    h2o_socket_t *connection;

    /* A bounded batch, so that new connections cannot starve the accepted ones. */
    for (int i = 0; i < 16 && (connection = h2o_evloop_socket_accept(listener)) != NULL; i++)
        h2o_accept(&acceptor, connection);
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 4) {
        fprintf(stderr, "usage: %s PORT [CERTIFICATE KEY]\n", argv[0]);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);

    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(atoi(argv[1])),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 4096) != 0) {
        perror("cannot listen");
        return 1;
    }

    if (argc == 4) {
        acceptor.ssl_ctx = SSL_CTX_new(TLS_server_method());
        if (SSL_CTX_use_certificate_chain_file(acceptor.ssl_ctx, argv[2]) != 1 ||
            SSL_CTX_use_PrivateKey_file(acceptor.ssl_ctx, argv[3], SSL_FILETYPE_PEM) != 1) {
            fprintf(stderr, "cannot load the certificate and its key\n");
            return 1;
        }
        h2o_ssl_register_alpn_protocols(acceptor.ssl_ctx, h2o_http2_alpn_protocols);
    }

    memset(large, 'x', sizeof large);
    h2o_config_init(&config);
    config.server_name = h2o_iovec_init(NULL, 0);
    config.http1.req_timeout = config.http2.idle_timeout = 60 * 1000;
    h2o_hostconf_t *host =
        h2o_config_register_host(&config, h2o_iovec_init(H2O_STRLIT("default")), 65535);
    h2o_create_handler(h2o_config_register_path(host, "/", 0), sizeof(h2o_handler_t))->on_req = answer;

    h2o_context_init(&context, h2o_evloop_create(), &config);
    acceptor.ctx = &context;
    acceptor.hosts = config.hosts;
    h2o_socket_read_start(h2o_evloop_socket_create(context.loop, fd, H2O_SOCKET_FLAG_DONT_READ),
                          accept_waiting);
    while (h2o_evloop_run(context.loop, INT32_MAX) == 0 || errno == EINTR)
        ;
    return 1;
}

// A whole node on poll(2): one thread, and one file in memory.
//
// It stays on 127.0.0.1, and trades links with `lanfirst --interface lo`:
//
//     poll_loop share FILE              prints the link and the port, and serves until Ctrl-C
//     poll_loop get LINK PORT > FILE
#define _GNU_SOURCE

#include <errno.h>
#include <lanfirst.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum { CONNECTIONS = 32, PIECE_LENGTH = 2 << 20 };

typedef struct {
    uint64_t conn; // Zero while this place is free.
    int socket;
    bool is_connected, wants_to_send;
    uint8_t *inbox, *outbox;
    size_t received;     // So many bytes of the inbox have not been used yet.
    size_t sent, filled; // The outbox between these waits for room in the socket.
} connection;

static lanfirst_node node;
static size_t buffer_size;
static connection connections[CONNECTIONS];
static uint8_t *file;
static size_t file_length;
static volatile sig_atomic_t is_interrupted;

static void require(bool holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

// Ends the program at an error. Otherwise it says whether the call has given something.
static bool ok(lanfirst_status status) {
    if (status >= 0) return status == LANFIRST_STATUS_OK;
    fprintf(stderr, "lanfirst: %s\n", lanfirst_strerror(status));
    exit(1);
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

static lanfirst_secret random_secret(void) {
    lanfirst_secret secret;
    require(getentropy(secret.bytes, sizeof secret.bytes) == 0, "getentropy");
    return secret;
}

// One end of a socket. It is all zeros if the socket has failed.
static lanfirst_address address_of(int socket, bool is_remote) {
    struct sockaddr_in raw = {0};
    socklen_t size = sizeof raw;
    if (is_remote) getpeername(socket, (struct sockaddr *)&raw, &size);
    else getsockname(socket, (struct sockaddr *)&raw, &size);
    lanfirst_address address = {.version = 4, .port = ntohs(raw.sin_port)};
    memcpy(address.ip, &raw.sin_addr, 4);
    return address;
}

static connection *find(uint64_t conn) {
    for (connection *it = connections; it < connections + CONNECTIONS; it++)
        if (it->conn == conn) return it;
    return NULL;
}

// Takes over a socket, which is negative if it could not be had.
static void adopt(uint64_t conn, int socket, bool is_connected) {
    connection *it = find(0);
    if (!it || socket < 0) {
        if (socket >= 0) close(socket);
        ok(lanfirst_node_handle_closed(node, now(), conn));
        return;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *it = (connection){.conn = conn, .socket = socket, .is_connected = is_connected};
    require((it->inbox = malloc(buffer_size)) && (it->outbox = malloc(buffer_size)), "malloc");
}

static void release(connection *it) {
    close(it->socket);
    free(it->inbox);
    free(it->outbox);
    *it = (connection){0};
}

static int dial(lanfirst_address to) {
    struct sockaddr_in raw = {.sin_family = AF_INET, .sin_port = htons(to.port)};
    memcpy(&raw.sin_addr, to.ip, 4);
    int dialled = to.version == 4 && to.ip[0] == 127 ? socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0) : -1;
    if (connect(dialled, (struct sockaddr *)&raw, sizeof raw) == 0 || errno == EINPROGRESS) return dialled;
    if (dialled >= 0) close(dialled);
    return -1;
}

static void act(const lanfirst_action *action) {
    connection *it = find(action->conn);
    lanfirst_id hash;
    switch (action->kind) {
    case LANFIRST_ACTION_KIND_DIAL:
        adopt(action->conn, dial(action->address), false);
        break;
    case LANFIRST_ACTION_KIND_TRANSMIT:
        if (it) it->wants_to_send = true;
        break;
    case LANFIRST_ACTION_KIND_CLOSE:
        if (it) release(it);
        break;
    case LANFIRST_ACTION_KIND_PREPARE:
        free(file);
        file = action->length < SIZE_MAX ? calloc((file_length = action->length) + 1, 1) : NULL;
        lanfirst_prepared prepared = file ? LANFIRST_PREPARED_EMPTY : LANFIRST_PREPARED_FAILED;
        ok(lanfirst_node_handle_prepared(node, now(), action->job, prepared));
        break;
    case LANFIRST_ACTION_KIND_VERIFY:
        ok(lanfirst_sha1(file + action->start, action->end - action->start, &hash));
        ok(lanfirst_node_handle_verified(node, now(), action->job, &hash));
        break;
    default: // The others come only with interfaces or URLs.
        break;
    }
}

static bool store(void *context, uint64_t transfer, uint64_t offset, const uint8_t *bytes, size_t length) {
    (void)context, (void)transfer;
    memcpy(file + offset, bytes, length);
    return true;
}

// This and the next say whether the connection is still good.
static bool receive(connection *it) {
    ssize_t count = recv(it->socket, it->inbox + it->received, buffer_size - it->received, 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    size_t used;
    it->received += (size_t)count;
    ok(lanfirst_node_handle_stream(node, now(), it->conn, it->inbox, it->received, store, NULL, &used));
    it->received -= used;
    memmove(it->inbox, it->inbox + used, it->received);
    return true;
}

// The node is asked for more only when the socket has taken all, which is the back-pressure.
static bool transmit(connection *it) {
    if (it->sent == it->filled) {
        lanfirst_transmit next;
        it->wants_to_send = ok(lanfirst_node_poll_transmit(node, now(), it->conn, it->outbox, buffer_size, &next));
        if (!it->wants_to_send) return true;
        it->sent = 0;
        it->filled = next.length;
        if (next.gap_length > 0) {
            memcpy(it->outbox + next.gap_start, file + next.offset, next.gap_length);
            ok(lanfirst_node_handle_read(node, now(), it->conn, it->outbox, buffer_size, true, &it->filled));
        }
    }
    ssize_t count = send(it->socket, it->outbox + it->sent, it->filled - it->sent, MSG_NOSIGNAL);
    if (count > 0) it->sent += (size_t)count;
    return count >= 0 || errno == EAGAIN;
}

static void serve(connection *it, short ready) {
    if (!it->is_connected && !(ready & POLLERR)) {
        it->is_connected = true;
        ok(lanfirst_node_handle_connected(node, now(), it->conn, address_of(it->socket, false)));
    }
    if (it->is_connected && (ready == POLLOUT || receive(it)) && (!it->wants_to_send || transmit(it))) return;
    ok(lanfirst_node_handle_closed(node, now(), it->conn));
    release(it);
}

static void accept_one(int listener) {
    int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (accepted < 0) return;
    uint64_t conn;
    if (ok(lanfirst_node_handle_accept(node, now(), address_of(accepted, false), address_of(accepted, true), &conn)))
        adopt(conn, accepted, true);
    else
        close(accepted);
}

// Waits until a socket is ready or the node's timer is due, and tells the node.
static void wait_for_sockets(int listener) {
    struct pollfd polled[CONNECTIONS + 1] = {[CONNECTIONS] = {.fd = listener, .events = POLLIN}};
    for (int i = 0; i < CONNECTIONS; i++) {
        connection *it = &connections[i];
        polled[i].fd = it->conn ? it->socket : -1;
        polled[i].events = it->wants_to_send || !it->is_connected ? POLLIN | POLLOUT : POLLIN;
    }
    // At most a second, since Ctrl-C may come just before the call.
    uint64_t start = now(), deadline = UINT64_MAX;
    ok(lanfirst_node_poll_timeout(node, &deadline));
    uint64_t wait = deadline <= start ? 0 : deadline - start < 1000000 ? deadline - start : 1000000;
    require(poll(polled, CONNECTIONS + 1, (int)((wait + 999) / 1000)) >= 0 || errno == EINTR, "poll");
    for (int i = 0; i < CONNECTIONS; i++)
        if (polled[i].revents) serve(&connections[i], polled[i].revents);
    if (polled[CONNECTIONS].revents) accept_one(listener);
    if (deadline <= now()) ok(lanfirst_node_handle_timeout(node, now()));
}

// Drives the node until it has stopped. Says whether a download has completed.
static bool run(int listener) {
    for (bool is_complete = false;;) {
        lanfirst_action action;
        lanfirst_event event;
        if (is_interrupted) ok(lanfirst_node_stop(node, now()));
        while (ok(lanfirst_node_poll_action(node, &action))) act(&action);
        if (!ok(lanfirst_node_poll_event(node, &event))) {
            wait_for_sockets(listener);
        } else if (event.kind == LANFIRST_EVENT_KIND_STOPPED) {
            return is_complete;
        } else if (event.kind == LANFIRST_EVENT_KIND_COMPLETE || event.failure != LANFIRST_FAILURE_NONE) {
            is_complete = event.kind == LANFIRST_EVENT_KIND_COMPLETE;
            if (!is_complete) fprintf(stderr, "the download has failed: %s\n", event.text);
            ok(lanfirst_node_stop(node, now()));
        }
    }
}

// Shares a file in a one-off group, and prints its link.
static void share(const char *path, uint16_t port) {
    FILE *source = fopen(path, "rb");
    require(source && fseek(source, 0, SEEK_END) == 0 && ftell(source) >= 0, path);
    file_length = (size_t)ftell(source);
    rewind(source);
    size_t pieces = (file_length + PIECE_LENGTH - 1) / PIECE_LENGTH, length = 20 * pieces + 128;
    lanfirst_id *hashes = calloc(pieces + 1, sizeof *hashes), group;
    uint8_t *info = malloc(length);
    require(hashes && info && (file = malloc(file_length + 1)), "malloc");
    require(fread(file, 1, file_length, source) == file_length, path);
    for (size_t piece = 0, left = file_length; piece < pieces; piece++, left -= PIECE_LENGTH)
        ok(lanfirst_sha1(file + piece * PIECE_LENGTH, left < PIECE_LENGTH ? left : PIECE_LENGTH, &hashes[piece]));
    ok(lanfirst_info_build("shared.bin", file_length, PIECE_LENGTH, hashes, pieces, info, length, &length));

    lanfirst_link link = {.has_secret = true, .secret = random_secret()};
    lanfirst_link_text text;
    ok(lanfirst_sha1(info, length, &link.info_hash));
    ok(lanfirst_link_format(link, &text));
    ok(lanfirst_node_join(node, now(), link.secret, &group));
    ok(lanfirst_node_share(node, now(), group, info, length, &(uint64_t){0}));
    printf("%s\n%d\n", text.text, port);
    fflush(stdout);
    fclose(source);
    free(hashes);
    free(info);
}

// Starts to fetch the file of a one-off link from the member on this port.
static void get(const char *text, uint16_t port) {
    lanfirst_link link;
    lanfirst_id group;
    ok(lanfirst_link_parse(text, &link));
    errno = EINVAL;
    require(link.has_secret, "the link holds no secret; share the file without a group");
    ok(lanfirst_node_join(node, now(), link.secret, &group));
    ok(lanfirst_node_add_peer(node, now(), (lanfirst_address){.version = 4, .ip = {127, 0, 0, 1}, .port = port}));
    ok(lanfirst_node_fetch(node, now(), group, link.info_hash, &(uint64_t){0}));
}

static void interrupt(int number) { is_interrupted = number; }

int main(int count, char **arguments) {
    bool is_sharing = count == 3 && strcmp(arguments[1], "share") == 0;
    if (!is_sharing && (count != 4 || strcmp(arguments[1], "get") != 0)) {
        fputs("usage: poll_loop share FILE | poll_loop get LINK PORT\n", stderr);
        return 2;
    }
    signal(SIGINT, interrupt);
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    require(bind(listener, (struct sockaddr *)&any_port, sizeof any_port) == 0 && listen(listener, 16) == 0, "listen");

    // The node is told of no interface, so it never asks for multicast.
    lanfirst_config config = lanfirst_config_default();
    config.port = address_of(listener, false).port;
    ok(lanfirst_node_new(now(), config, random_secret(), random_secret(), &node));
    ok(lanfirst_node_buffer_size(node, &buffer_size));
    if (is_sharing) share(arguments[2], config.port);
    else get(arguments[2], (uint16_t)atoi(arguments[3]));

    bool is_complete = run(listener);
    if (is_complete) require(fwrite(file, 1, file_length, stdout) == file_length && fflush(stdout) == 0, "stdout");
    ok(lanfirst_node_free(node));
    free(file);
    return is_sharing || is_complete ? 0 : 1;
}

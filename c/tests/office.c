// Two nodes on a pretend LAN, under a virtual clock, find each other by multicast and fetch a URL.
// That reaches what the example on poll(2) does not.

#include "check.h"

enum { LENGTH = 3000000, LINKS = 8, BUFFER_SIZE = 4096 + 20 };

static const char INVITE[] = "lanfirst-aedqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqo33gmzuwgzjyjwzmo";
static const char URL[] = "http://origin.invalid/file", VALIDATOR[] = "\"1\"";
// The SHA-256 of the origin's bytes, by Python's hashlib.
static const lanfirst_sha256 DIGEST = {{0x4d, 0x38, 0x70, 0xd4, 0x65, 0x5e, 0xd7, 0x73, 0x02, 0x7a, 0x71,
                                        0x3e, 0xa1, 0x36, 0x50, 0x7d, 0x22, 0xe0, 0x76, 0x24, 0x8e, 0x0e,
                                        0x9c, 0xc9, 0x20, 0xa9, 0x96, 0x03, 0x96, 0x53, 0xb7, 0x6f}};

typedef struct {
    lanfirst_node node;
    lanfirst_address address;
    lanfirst_id group;
    uint8_t file[LENGTH];
    bool has_room;
    // The event that has ended its download, if `has_ended`.
    bool has_ended;
    lanfirst_event ending;
} host;

static host hosts[2];
static uint64_t links[LINKS][2], now, origin_bytes;
static uint8_t origin[LENGTH];

static bool store(void *context, uint64_t transfer, uint64_t offset, const uint8_t *bytes, size_t length) {
    host *it = context;
    GIVES(BUSY, lanfirst_node_remove(it->node, now, transfer));
    CHECK(offset + length <= LENGTH);
    memcpy(it->file + offset, bytes, length);
    return it->has_room;
}

static uint64_t *link_of(int side, uint64_t conn) {
    for (int i = 0; i < LINKS; i++)
        if (links[i][side] == conn) return links[i];
    return NULL;
}

static void transmit(int side, uint64_t conn) {
    host *it = &hosts[side], *other = &hosts[!side];
    uint8_t buffer[BUFFER_SIZE];
    uint64_t *link = link_of(side, conn);
    lanfirst_transmit next;
    while (link && lanfirst_node_poll_transmit(it->node, now, conn, buffer, BUFFER_SIZE, &next) == LANFIRST_STATUS_OK) {
        size_t length = next.length, used;
        if (next.gap_length > 0) {
            memcpy(buffer + next.gap_start, it->file + next.offset, next.gap_length);
            GIVES(OK, lanfirst_node_handle_read(it->node, now, conn, buffer, BUFFER_SIZE, true, &length));
        }
        GIVES(OK, lanfirst_node_handle_stream(other->node, now, link[!side], buffer, length, store, other, &used));
        CHECK(used == length);
    }
}

static void fetch_range(host *it, const lanfirst_action *job) {
    CHECK(job->length == LENGTH && job->data_length == strlen(VALIDATOR) &&
          !memcmp(job->data, VALIDATOR, job->data_length));
    GIVES(INVALID, lanfirst_node_handle_digest(it->node, now, job->job, NULL));
    size_t length = job->end - job->start;
    origin_bytes += length;
    lanfirst_status status =
        lanfirst_node_handle_origin_data(it->node, now, job->job, job->start, origin + job->start, length, store, it);
    if (status != LANFIRST_STATUS_NOTHING)
        GIVES(OK, lanfirst_node_handle_origin_end(it->node, now, job->job, LANFIRST_ORIGIN_OK));
    GIVES(STALE, lanfirst_node_handle_origin_end(it->node, now, job->job, LANFIRST_ORIGIN_OK));
}

static void act(int side, const lanfirst_action *action) {
    host *it = &hosts[side], *other = &hosts[!side];
    uint64_t *link = link_of(side, action->kind == LANFIRST_ACTION_KIND_DIAL ? 0 : action->conn);
    lanfirst_probe probe = {.has_length = true, .length = LENGTH, .validator = VALIDATOR, .seen = 1700000000};
    lanfirst_id hash;
    switch (action->kind) {
    case LANFIRST_ACTION_KIND_MULTICAST:
        CHECK(action->address.version == 6 && action->address.ip[0] == 0xff);
        GIVES(OK, lanfirst_node_handle_datagram(other->node, now, it->address, action->data, action->data_length));
        break;
    case LANFIRST_ACTION_KIND_DIAL:
        CHECK(link && !memcmp(action->address.ip, other->address.ip, 16) &&
              action->address.scope == other->address.scope);
        link[side] = action->conn;
        GIVES(OK, lanfirst_node_handle_accept(other->node, now, other->address, it->address, &link[!side]));
        GIVES(OK, lanfirst_node_handle_connected(it->node, now, action->conn, it->address));
        break;
    case LANFIRST_ACTION_KIND_TRANSMIT:
        transmit(side, action->conn);
        break;
    case LANFIRST_ACTION_KIND_CLOSE:
        if (!link) break;
        GIVES(OK, lanfirst_node_handle_closed(other->node, now, link[!side]));
        link[0] = link[1] = 0;
        break;
    case LANFIRST_ACTION_KIND_PREPARE:
        CHECK(action->length == LENGTH);
        GIVES(OK, lanfirst_node_handle_prepared(it->node, now, action->job, LANFIRST_PREPARED_EMPTY));
        break;
    case LANFIRST_ACTION_KIND_VERIFY:
        GIVES(OK, lanfirst_sha1(it->file + action->start, action->end - action->start, &hash));
        GIVES(OK, lanfirst_node_handle_verified(it->node, now, action->job, &hash));
        break;
    case LANFIRST_ACTION_KIND_DIGEST:
        CHECK(!memcmp(it->file, origin, LENGTH));
        GIVES(OK, lanfirst_node_handle_digest(it->node, now, action->job, &DIGEST));
        break;
    case LANFIRST_ACTION_KIND_PROBE:
        GIVES(OK, lanfirst_node_handle_probe(it->node, now, action->job, probe));
        break;
    case LANFIRST_ACTION_KIND_ORIGIN:
        fetch_range(it, action);
        break;
    default:
        CHECK(false);
    }
}

// Drives both nodes until the download of one has ended, for ten virtual seconds at most.
static void finish(host *waiting) {
    for (int turn = 0; turn < 10000 && !waiting->has_ended; turn++, now += 1000) {
        for (int side = 0; side < 2; side++) {
            host *it = &hosts[side];
            lanfirst_action action;
            lanfirst_event event;
            uint64_t deadline;
            if (lanfirst_node_poll_timeout(it->node, &deadline) == LANFIRST_STATUS_OK && deadline <= now)
                GIVES(OK, lanfirst_node_handle_timeout(it->node, now));
            while (lanfirst_node_poll_action(it->node, &action) == LANFIRST_STATUS_OK) act(side, &action);
            while (lanfirst_node_poll_event(it->node, &event) == LANFIRST_STATUS_OK) {
                if (event.kind != LANFIRST_EVENT_KIND_COMPLETE && event.failure == LANFIRST_FAILURE_NONE) continue;
                it->has_ended = true;
                it->ending = event;
            }
        }
    }
    CHECK(waiting->has_ended);
}

static lanfirst_progress fetch(host *it, const lanfirst_sha256 *digest, bool has_room) {
    uint64_t transfer;
    lanfirst_progress progress;
    it->has_room = has_room;
    it->has_ended = false;
    memset(it->file, 0, LENGTH);
    GIVES(OK, lanfirst_node_fetch_url(it->node, now, it->group, URL, digest, false, &transfer));
    finish(it);
    CHECK(it->ending.transfer == transfer);
    GIVES(OK, lanfirst_node_progress(it->node, transfer, &progress));
    return progress;
}

int main(void) {
    for (size_t i = 0; i < LENGTH; i++) origin[i] = (uint8_t)(i % 251);
    lanfirst_config config = lanfirst_config_default();
    config.record = 4096;
    for (uint8_t side = 0; side < 2; side++) {
        host *it = &hosts[side];
        lanfirst_secret secret;
        it->address = (lanfirst_address){6, {0xfe, 0x80, [15] = side + 1}, config.port, 2};
        GIVES(OK, lanfirst_invite_parse(INVITE, &secret));
        GIVES(OK, lanfirst_node_new(now, config, (lanfirst_secret){{0, side}}, (lanfirst_secret){{side}}, &it->node));
        GIVES(OK, lanfirst_node_set_interfaces(it->node, now, &it->address, 1));
        GIVES(OK, lanfirst_node_join(it->node, now, secret, &it->group));
    }

    CHECK(fetch(&hosts[0], NULL, true).origin_bytes == LENGTH && !memcmp(hosts[0].file, origin, LENGTH));

    fetch(&hosts[1], NULL, false);
    CHECK(hosts[1].ending.failure == LANFIRST_FAILURE_STORAGE && strstr(hosts[1].ending.text, "stored"));
    GIVES(OK, lanfirst_node_remove(hosts[1].node, now, hosts[1].ending.transfer));

    CHECK(fetch(&hosts[1], &DIGEST, true).lan_bytes == LENGTH && hosts[1].ending.kind == LANFIRST_EVENT_KIND_COMPLETE);
    CHECK(!memcmp(hosts[1].file, origin, LENGTH) && origin_bytes == LENGTH);
    for (int side = 0; side < 2; side++) GIVES(OK, lanfirst_node_free(hosts[side].node));
}

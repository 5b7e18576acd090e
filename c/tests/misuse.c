// Each mistake of a caller's gets its error code.

#include "check.h"

static const lanfirst_secret SECRET = {{1}};
static const lanfirst_id ID = {{2}};
static const lanfirst_address HERE = {.version = 4, .ip = {127, 0, 0, 1}, .port = 1};
static const lanfirst_peer_config TERMS = {.fast = true, .length = 9 << 17, .piece_length = 1 << 17};

static uint8_t buffer[256 << 10];
static size_t size;
static uint64_t number;

static bool refuse(void *context, uint64_t transfer, uint64_t offset, const uint8_t *bytes, size_t length) {
    (void)context, (void)transfer, (void)offset, (void)bytes, (void)length;
    return false;
}

static lanfirst_node new_node(void) {
    lanfirst_node node;
    GIVES(OK, lanfirst_node_new(0, lanfirst_config_default(), SECRET, SECRET, &node));
    return node;
}

static lanfirst_peer new_seed(void) {
    lanfirst_peer peer;
    GIVES(OK, lanfirst_peer_new(TERMS, (uint8_t[]){0xff, 0x80}, 2, &peer));
    return peer;
}

static void null_pointers(void) {
    lanfirst_node node = new_node();
    lanfirst_peer peer = new_seed();
    lanfirst_peer_event event;
    lanfirst_transmit transmit;
    lanfirst_id id;
    GIVES(NULL, lanfirst_node_new(0, lanfirst_config_default(), SECRET, SECRET, NULL));
    GIVES(NULL, lanfirst_node_join(node, 0, SECRET, NULL));
    GIVES(NULL, lanfirst_node_poll_action(node, NULL));
    GIVES(NULL, lanfirst_node_poll_event(node, NULL));
    GIVES(NULL, lanfirst_node_poll_timeout(node, NULL));
    GIVES(NULL, lanfirst_node_set_interfaces(node, 0, NULL, 1));
    GIVES(NULL, lanfirst_node_handle_datagram(node, 0, HERE, NULL, 1));
    GIVES(NULL, lanfirst_node_handle_accept(node, 0, HERE, HERE, NULL));
    GIVES(NULL, lanfirst_node_handle_stream(node, 0, 1, NULL, 1, refuse, NULL, &size));
    GIVES(NULL, lanfirst_node_handle_stream(node, 0, 1, buffer, 1, NULL, NULL, &size));
    GIVES(NULL, lanfirst_node_handle_stream(node, 0, 1, buffer, 1, refuse, NULL, NULL));
    GIVES(NULL, lanfirst_node_poll_transmit(node, 0, 1, NULL, sizeof buffer, &transmit));
    GIVES(NULL, lanfirst_node_handle_read(node, 0, 1, NULL, sizeof buffer, true, &size));
    GIVES(NULL, lanfirst_node_share(node, 0, ID, NULL, 1, &number));
    GIVES(NULL, lanfirst_node_fetch(node, 0, ID, ID, NULL));
    GIVES(NULL, lanfirst_node_fetch_url(node, 0, ID, NULL, NULL, false, &number));
    GIVES(NULL, lanfirst_peer_new(TERMS, NULL, 2, &peer));
    GIVES(NULL, lanfirst_peer_handle_bytes(peer, NULL, 1, &size, &event));
    GIVES(NULL, lanfirst_peer_handle_bytes(peer, buffer, 1, &size, NULL));
    GIVES(NULL, lanfirst_peer_poll_transmit(peer, buffer, sizeof buffer, NULL));
    GIVES(NULL, lanfirst_peer_uploads(peer, NULL, 1, &size));
    GIVES(NULL, lanfirst_sha1(NULL, 1, &id));
    GIVES(NULL, lanfirst_link_parse(NULL, &(lanfirst_link){0}));
    GIVES(NULL, lanfirst_invite_parse("", NULL));
    GIVES(NULL, lanfirst_handshake_encode((lanfirst_handshake){0}, NULL, 68));
    GIVES(NULL, lanfirst_destination_of_name(NULL, &(lanfirst_destination){0}));

    // With no length, null is an empty buffer. The calls above have taken nothing.
    GIVES(OK, lanfirst_sha1(NULL, 0, &id));
    CHECK(id.bytes[0] == 0xda && id.bytes[19] == 0x09);
    GIVES(OK, lanfirst_peer_poll_transmit(peer, buffer, sizeof buffer, &size));
    CHECK(size == 5 && buffer[4] == 14);
    GIVES(UNKNOWN_GROUP, lanfirst_node_fetch(node, 0, ID, ID, &number));
    GIVES(OK, lanfirst_node_free(node));
    GIVES(OK, lanfirst_peer_free(peer));
}

static void short_buffers(void) {
    lanfirst_node node = new_node();
    uint32_t set[3] = {0};
    GIVES(OK, lanfirst_node_buffer_size(node, &size));
    GIVES(SHORT_BUFFER, lanfirst_node_poll_transmit(node, 0, 1, buffer, size - 1, &(lanfirst_transmit){0}));
    GIVES(SHORT_BUFFER, lanfirst_node_handle_read(node, 0, 1, buffer, size - 1, true, &size));
    GIVES(SHORT_BUFFER, lanfirst_handshake_encode((lanfirst_handshake){0}, buffer, LANFIRST_HANDSHAKE_SIZE - 1));
    GIVES(SHORT_BUFFER, lanfirst_allowed_fast((lanfirst_receiver){{1}}, ID, 100, 4, set, 3, &size));
    CHECK(size == 4 && set[0] == 0);
    GIVES(SHORT_BUFFER, lanfirst_info_build("name", 1, 1, &ID, 1, NULL, 0, &size));
    GIVES(OK, lanfirst_info_build("name", 1, 1, &ID, 1, buffer, size, &size));
    GIVES(OK, lanfirst_node_free(node));
}

static void stale_handles(void) {
    lanfirst_node node = new_node();
    lanfirst_peer peer = new_seed();
    lanfirst_id group;
    GIVES(OK, lanfirst_node_join(node, 0, SECRET, &group));
    GIVES(OK, lanfirst_node_fetch(node, 0, group, ID, &number));
    GIVES(OK, lanfirst_node_remove(node, 0, number));
    GIVES(STALE, lanfirst_node_remove(node, 0, number));
    GIVES(STALE, lanfirst_node_progress(node, number, &(lanfirst_progress){0}));
    GIVES(STALE, lanfirst_node_handle_verified(node, 0, number, &ID));
    GIVES(STALE, lanfirst_node_handle_read(node, 0, 1, buffer, sizeof buffer, true, &size));
    GIVES(STALE, lanfirst_node_stop((lanfirst_node){0}, 0));
    GIVES(STALE, lanfirst_node_stop((lanfirst_node){peer.handle}, 0));
    GIVES(OK, lanfirst_node_stop(node, 0));
    GIVES(STOPPED, lanfirst_node_fetch(node, 0, group, ID, &number));
    GIVES(OK, lanfirst_node_free(node));
    GIVES(OK, lanfirst_peer_free(peer));

    lanfirst_node next = new_node();
    GIVES(STALE, lanfirst_node_handle_timeout(node, 0));
    GIVES(STALE, lanfirst_node_free(node));
    GIVES(STALE, lanfirst_peer_keep_alive(peer));
    GIVES(STALE, lanfirst_peer_free(peer));
    GIVES(OK, lanfirst_node_free(next));
}

static void values_out_of_range(void) {
    lanfirst_node node = new_node();
    lanfirst_peer peer = new_seed();
    lanfirst_peer_config unknown_policy = TERMS;
    unknown_policy.offer_policy = 3;
    GIVES(INVALID, lanfirst_node_new(0, (lanfirst_config){0}, SECRET, SECRET, &node));
    GIVES(INVALID, lanfirst_node_add_peer(node, 0, (lanfirst_address){.version = 5}));
    GIVES(INVALID, lanfirst_node_handle_datagram(node, 0, HERE, buffer, SIZE_MAX));
    GIVES(INVALID, lanfirst_node_handle_prepared(node, 0, 1, 3));
    GIVES(INVALID, lanfirst_node_share(node, 0, ID, (const uint8_t *)"de", 2, &number));
    GIVES(INVALID, lanfirst_info_build("name", 2, 1, &ID, 1, buffer, sizeof buffer, &size));
    GIVES(INVALID, lanfirst_link_parse("magnet:?\xff", &(lanfirst_link){0}));
    GIVES(INVALID, lanfirst_invite_parse("lanfirst-aedq", &(lanfirst_secret){0}));
    GIVES(INVALID, lanfirst_allowed_fast((lanfirst_receiver){{1}}, ID, 100, 65, NULL, 0, &size));
    GIVES(INVALID, lanfirst_peer_new(unknown_policy, NULL, 0, &peer));
    GIVES(INVALID, lanfirst_peer_new(TERMS, buffer, 3, &peer));
    GIVES(INVALID, lanfirst_peer_new(TERMS, (uint8_t[]){0, 0x40}, 2, &peer));
    GIVES(INVALID, lanfirst_peer_set_layout(peer, 1, 1));
    GIVES(INVALID, lanfirst_peer_have(peer, 9));
    GIVES(INVALID, lanfirst_peer_offer(peer, 9));
    GIVES(INVALID, lanfirst_peer_request(peer, (lanfirst_block){0, UINT32_MAX, 2}));
    CHECK(strcmp(lanfirst_strerror(LANFIRST_STATUS_NULL), lanfirst_strerror(12345)) != 0);
    GIVES(OK, lanfirst_node_free(node));
    GIVES(OK, lanfirst_peer_free(peer));
}

static void a_peer_wire_keeps_its_bounds(void) {
    const uint8_t have_none[] = {0, 0, 0, 1, 15}, request[] = {0, 0, 0, 13, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0};
    const lanfirst_block block = {0, 0, 1 << 17};
    lanfirst_peer peer = new_seed();
    lanfirst_peer_event event;
    GIVES(OK, lanfirst_peer_handle_bytes(peer, have_none, sizeof have_none, &size, &event));
    GIVES(OK, lanfirst_peer_set_choking(peer, false));
    GIVES(STALE, lanfirst_peer_serve(peer, block, buffer, sizeof buffer));
    for (int i = 0; i < 3; i++) GIVES(OK, lanfirst_peer_handle_bytes(peer, request, sizeof request, &size, &event));
    GIVES(SHORT_BUFFER, lanfirst_peer_serve(peer, block, buffer, block.length - 1));
    for (int i = 0; i < 2; i++) GIVES(OK, lanfirst_peer_serve(peer, block, buffer, sizeof buffer));
    GIVES(BACKLOG, lanfirst_peer_reject(peer, block));
    GIVES(BACKLOG, lanfirst_peer_handle_bytes(peer, request, sizeof request, &size, &event));
    GIVES(OK, lanfirst_peer_poll_transmit(peer, buffer, sizeof buffer, &size));
    GIVES(OK, lanfirst_peer_reject(peer, block));
    GIVES(STALE, lanfirst_peer_reject(peer, block));

    GIVES(VIOLATION, lanfirst_peer_handle_bytes(peer, have_none, sizeof have_none, &size, &event));
    CHECK(strstr(event.violation, "late or repeated"));
    GIVES(VIOLATION, lanfirst_peer_handle_bytes(peer, request, sizeof request, &size, &event));
    GIVES(OK, lanfirst_peer_free(peer));
}

int main(void) {
    null_pointers();
    short_buffers();
    stale_handles();
    values_out_of_range();
    a_peer_wire_keeps_its_bounds();
}

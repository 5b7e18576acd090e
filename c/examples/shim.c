// A shim between the conformance runner and the C interface's BEP 6. It needs Jansson, for JSON.
//
//     lanfirst-conformance run --only bep6/ --only i2p/ -- ./shim
//
// It plays the far end of each peer wire itself, so it writes and reads those messages on its own.
#define _POSIX_C_SOURCE 200809L

#include <arpa/inet.h>
#include <jansson.h>
#include <lanfirst.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 2 << 20, MAX_REQUESTS = 256, SEGMENT = 1460 };

// The types of message, by their IDs, with the number of 32-bit fields that each starts with.
static const struct {
    const char *name;
    size_t fields;
} TYPES[21] = {
    {"choke", 0},    {"unchoke", 0},   {"interested", 0}, {"not_interested", 0}, {"have", 1},
    {"bitfield", 0}, {"request", 3},   {"piece", 2},      {"cancel", 3},         [13] = {"suggest", 1},
    {"have_all", 0}, {"have_none", 0}, {"reject", 3},     {"allowed_fast", 1},   [20] = {"extended", 0},
};
static const char *const FIELDS[] = {"piece", "begin", "length"};

typedef struct {
    lanfirst_peer peer;
    uint32_t pieces;
    bool *peer_has;
    json_t *sent, *received;
} trace;

// A request that the runner would never send, or an error that no vector calls for.
static void require(bool holds) {
    if (!holds) abort();
}

static void must(lanfirst_status status) { require(status >= 0); }

static uint64_t number(json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static bool flag(json_t *object, const char *key) { return json_is_true(json_object_get(object, key)); }

static const char *text(json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static size_t unhex(const char *digits, uint8_t *bytes, size_t capacity) {
    size_t length = strlen(digits) / 2;
    require(length <= capacity);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return length;
}

static json_t *hex(const uint8_t *bytes, size_t length) {
    static char digits[2 * MAX_BYTES + 1];
    for (size_t i = 0; i < length; i++) snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
    return json_stringn(digits, 2 * length);
}

static lanfirst_id id(json_t *object, const char *key) {
    lanfirst_id value = {0};
    unhex(text(object, key), value.bytes, sizeof value.bytes);
    return value;
}

static lanfirst_block block_of(json_t *it) {
    return (lanfirst_block){(uint32_t)number(it, "piece"), (uint32_t)number(it, "begin"),
                            (uint32_t)number(it, "length")};
}

static json_t *describe(const char *type, lanfirst_block it) {
    return json_pack("{sssIsIsI}", "type", type, "piece", (json_int_t)it.piece, "begin", (json_int_t)it.begin, "length",
                     (json_int_t)it.length);
}

static json_t *numbers(const uint32_t *values, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *refusal(void) { return json_pack("{ss}", "status", "refused"); }

static void put_u32(uint8_t *bytes, uint64_t value) { memcpy(bytes, &(uint32_t){htonl((uint32_t)value)}, 4); }

static uint32_t get_u32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, 4);
    return ntohl(value);
}

static size_t encode(json_t *message, uint8_t *bytes) {
    size_t length = 4;
    for (uint8_t type = 0; type < 21; type++) {
        if (!TYPES[type].name || strcmp(TYPES[type].name, text(message, "type")) != 0) continue;
        bytes[length++] = type;
        for (size_t i = 0; i < TYPES[type].fields; i++, length += 4)
            put_u32(bytes + length, number(message, FIELDS[i]));
        if (type == 20) bytes[length++] = (uint8_t)number(message, "id");
        length += unhex(text(message, type == 5 ? "bits" : "payload"), bytes + length, MAX_BYTES - length);
        size_t zeros = type == 7 ? number(message, "length") : 0;
        require(zeros <= MAX_BYTES - length);
        memset(bytes + length, 0, zeros);
        length += zeros;
    }
    put_u32(bytes, length - 4);
    return length;
}

// Notes the messages that the library has to send.
static void collect(trace *it) {
    static uint8_t bytes[MAX_BYTES];
    size_t length = 0, more;
    while (lanfirst_peer_poll_transmit(it->peer, bytes + length, MAX_BYTES - length, &more) == LANFIRST_STATUS_OK)
        length += more;
    for (uint8_t *at = bytes; at < bytes + length; at += 4 + get_u32(at)) {
        json_t *message = json_pack("{ss}", "type", TYPES[at[4]].name);
        for (size_t i = 0; i < TYPES[at[4]].fields; i++)
            json_object_set_new(message, FIELDS[i], json_integer(get_u32(at + 5 + 4 * i)));
        if (at[4] == 5) json_object_set_new(message, "bits", hex(at + 5, get_u32(at) - 1));
        if (at[4] == 7) json_object_set_new(message, "length", json_integer(get_u32(at) - 9));
        json_array_append_new(it->sent, message);
    }
}

static void note(trace *it, const lanfirst_peer_event *event) {
    for (uint32_t piece = 0; piece < it->pieces; piece++) {
        uint32_t place = piece / 8 - event->offset;
        it->peer_has[piece] |= event->kind == LANFIRST_PEER_EVENT_KIND_HAS_ALL ||
                               (event->kind == LANFIRST_PEER_EVENT_KIND_HAS && event->block.piece == piece) ||
                               (event->kind == LANFIRST_PEER_EVENT_KIND_HAS_BITS && place < event->data_length &&
                                event->data[place] & 0x80 >> piece % 8);
    }
    if (event->kind == LANFIRST_PEER_EVENT_KIND_DATA && event->offset + event->data_length == event->total)
        json_array_append_new(it->received, describe("piece", event->block));
}

// Passes a message in as a socket would, in segments. Says whether the connection stays open.
static bool receive(trace *it, json_t *message) {
    static uint8_t bytes[MAX_BYTES];
    for (size_t done = 0, length = encode(message, bytes), used; done < length; done += used) {
        lanfirst_peer_event event;
        size_t segment = length - done < SEGMENT ? length - done : SEGMENT;
        lanfirst_status status = lanfirst_peer_handle_bytes(it->peer, bytes + done, segment, &used, &event);
        if (status == LANFIRST_STATUS_VIOLATION) return false;
        must(status);
        note(it, &event);
    }
    return true;
}

static void serve(trace *it) {
    static const uint8_t zeros[128 << 10];
    lanfirst_block blocks[MAX_REQUESTS];
    size_t count;
    must(lanfirst_peer_uploads(it->peer, blocks, MAX_REQUESTS, &count));
    for (size_t i = 0; i < count; i++) {
        must(lanfirst_peer_serve(it->peer, blocks[i], zeros, sizeof zeros));
        collect(it);
    }
}

static bool take_step(trace *it, json_t *step, json_t *input) {
    const char *what = text(step, "do");
    if (strcmp(what, "receive") == 0) return receive(it, json_object_get(step, "message"));
    if (strcmp(what, "metadata") == 0)
        must(lanfirst_peer_set_layout(it->peer, number(input, "length"), (uint32_t)number(input, "piece_length")));
    else if (strcmp(what, "choke") == 0) must(lanfirst_peer_set_choking(it->peer, true));
    else if (strcmp(what, "unchoke") == 0) must(lanfirst_peer_set_choking(it->peer, false));
    else if (strcmp(what, "offer") == 0) must(lanfirst_peer_offer(it->peer, block_of(step).piece));
    else if (strcmp(what, "suggest") == 0) must(lanfirst_peer_suggest(it->peer, block_of(step).piece));
    else if (strcmp(what, "request") == 0) must(lanfirst_peer_request(it->peer, block_of(step)));
    else if (strcmp(what, "cancel") == 0) must(lanfirst_peer_cancel(it->peer, block_of(step)));
    else if (strcmp(what, "serve") == 0) serve(it);
    else abort();
    return true;
}

static json_t *summary(trace *it) {
    lanfirst_block blocks[MAX_REQUESTS];
    size_t count;
    json_t *pending = json_array(), *has = json_array();
    must(lanfirst_peer_requests(it->peer, blocks, MAX_REQUESTS, &count));
    for (size_t i = 0; i < count; i++) json_array_append_new(pending, describe("request", blocks[i]));
    for (uint32_t piece = 0; piece < it->pieces; piece++)
        if (it->peer_has[piece]) json_array_append_new(has, json_integer(piece));
    return json_pack("{sOsosOso}", "sent", it->sent, "pending", pending, "received", it->received, "peer_has", has);
}

static json_t *peer_trace(json_t *input) {
    uint8_t greeting[LANFIRST_HANDSHAKE_SIZE] = "\023BitTorrent protocol";
    lanfirst_handshake theirs;
    unhex(text(input, "peer_reserved"), greeting + 20, 8);
    must(lanfirst_handshake_decode(greeting, sizeof greeting, &theirs));
    lanfirst_peer_config config = {.fast = flag(input, "fast") && theirs.fast, .length = number(input, "length")};
    uint32_t piece_length = (uint32_t)number(input, "piece_length");
    config.piece_length = flag(input, "metadata") ? piece_length : 0;

    trace it = {.pieces = (uint32_t)((config.length + piece_length - 1) / piece_length),
                .sent = json_array(),
                .received = json_array()};
    uint8_t *bitfield = calloc(it.pieces / 8 + 1, 1);
    require(bitfield && (it.peer_has = calloc(it.pieces + 1, sizeof(bool))));
    size_t index;
    json_t *each, *answer = NULL;
    json_array_foreach(json_object_get(input, "have"), index, each)
        bitfield[json_integer_value(each) / 8] |= (uint8_t)(0x80 >> json_integer_value(each) % 8);
    must(lanfirst_peer_new(config, bitfield, config.piece_length ? (it.pieces + 7) / 8 : 0, &it.peer));
    json_array_foreach(json_object_get(input, "steps"), index, each) {
        if (!answer && !take_step(&it, each, input))
            answer = json_pack("{sssI}", "status", "refused", "step", (json_int_t)index);
    }
    collect(&it);
    if (!answer) answer = summary(&it);
    must(lanfirst_peer_free(it.peer));
    json_decref(it.sent);
    json_decref(it.received);
    free(it.peer_has);
    free(bitfield);
    return answer;
}

static lanfirst_receiver receiver_of(json_t *input) {
    lanfirst_sha256 hash;
    if (unhex(text(input, "destination_hash"), hash.bytes, sizeof hash.bytes) > 0)
        return lanfirst_receiver_of_i2p(hash);
    lanfirst_address address = {.version = strchr(text(input, "ip"), ':') ? 6 : 4};
    lanfirst_receiver receiver;
    require(inet_pton(address.version == 6 ? AF_INET6 : AF_INET, text(input, "ip"), address.ip) == 1);
    must(lanfirst_receiver_of_ip(address, &receiver));
    return receiver;
}

static json_t *allowed_fast(json_t *input) {
    uint32_t set[LANFIRST_MAX_ALLOWED_FAST], pieces = (uint32_t)number(input, "pieces");
    size_t count;
    must(lanfirst_allowed_fast(receiver_of(input), id(input, "info_hash"), pieces, number(input, "k"), set,
                               LANFIRST_MAX_ALLOWED_FAST, &count));
    return json_pack("{so}", "set", numbers(set, count));
}

static json_t *offers(json_t *input) {
    lanfirst_peer_config config = {.fast = true,
                                   .length = number(input, "pieces"),
                                   .piece_length = 1,
                                   .offer_policy = LANFIRST_OFFER_POLICY_LENIENT,
                                   .own = receiver_of(input),
                                   .info_hash = id(input, "info_hash")};
    lanfirst_peer peer;
    lanfirst_peer_event event;
    size_t index, count;
    json_t *offer;
    must(lanfirst_peer_new(config, NULL, 0, &peer));
    must(lanfirst_peer_handle_bytes(peer, (uint8_t[]){0, 0, 0, 1, 14}, 5, &count, &event));
    json_array_foreach(json_object_get(input, "offers"), index, offer) {
        uint8_t message[9] = {0, 0, 0, 5, 17};
        put_u32(message + 5, (uint64_t)json_integer_value(offer));
        must(lanfirst_peer_handle_bytes(peer, message, sizeof message, &count, &event));
    }
    uint32_t kept[LANFIRST_MAX_ALLOWED_FAST];
    must(lanfirst_peer_allowed(peer, kept, LANFIRST_MAX_ALLOWED_FAST, &count));
    must(lanfirst_peer_free(peer));
    return json_pack("{so}", "kept", numbers(kept, count));
}

static json_t *destination(json_t *input) {
    lanfirst_destination it;
    lanfirst_status status = json_object_get(input, "name")
                                 ? lanfirst_destination_of_name(text(input, "name"), &it)
                                 : lanfirst_destination_of_base64(text(input, "base64"), &it);
    return status < 0 ? refusal() : json_pack("{soss}", "hash", hex(it.hash.bytes, 32), "name", it.name);
}

static json_t *encode_handshake(json_t *input) {
    lanfirst_handshake it = {flag(input, "fast"), flag(input, "extended"), id(input, "info_hash"),
                             id(input, "peer_id")};
    uint8_t bytes[LANFIRST_HANDSHAKE_SIZE];
    must(lanfirst_handshake_encode(it, bytes, sizeof bytes));
    return json_pack("{so}", "bytes", hex(bytes, sizeof bytes));
}

static json_t *decode_handshake(json_t *input) {
    uint8_t bytes[1024];
    size_t index, length = 0;
    json_t *chunk;
    json_array_foreach(json_object_get(input, "chunks"), index, chunk) {
        lanfirst_handshake it;
        length += unhex(json_string_value(chunk), bytes + length, sizeof bytes - length);
        lanfirst_status status = lanfirst_handshake_decode(bytes, length, &it);
        if (status < 0) return refusal();
        if (status == LANFIRST_STATUS_OK)
            return json_pack("{s{sbsbsoso}}", "handshake", "fast", it.fast, "extended", it.extended, "info_hash",
                             hex(it.info_hash.bytes, 20), "peer_id", hex(it.peer_id.bytes, 20));
    }
    return json_object();
}

static json_t *perform(const char *operation, json_t *input) {
    static const struct {
        const char *name;
        json_t *(*perform)(json_t *);
    } OPERATIONS[] = {
        {"bt.allowed_fast", allowed_fast},         {"bt.handshake.decode", decode_handshake},
        {"bt.handshake.encode", encode_handshake}, {"bt.peer", peer_trace},
        {"i2p.allowed_fast", allowed_fast},        {"i2p.offers", offers},
        {"i2p.destination", destination},          {"i2p.name", destination},
    };
    for (size_t i = 0; i < sizeof OPERATIONS / sizeof *OPERATIONS; i++)
        if (strcmp(operation, OPERATIONS[i].name) == 0) return OPERATIONS[i].perform(input);
    return json_pack("{ss}", "status", "unsupported");
}

int main(void) {
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(request)) {
        json_t *answer = perform(text(request, "op"), json_object_get(request, "input"));
        if (!json_object_get(answer, "status")) json_object_set_new(answer, "status", json_string("ok"));
        json_object_set(answer, "seq", json_object_get(request, "seq"));
        json_dumpf(answer, stdout, JSON_COMPACT);
        puts("");
        fflush(stdout);
        json_decref(answer);
    }
}

// The C interface of lanfirst: a whole node (lanfirst_node_*), and BEP 6 alone (lanfirst_peer_*).
// docs/embedding.md is its manual. cbindgen makes this file: run `make header` in c/.
//
// These rules hold for every function:
//
// - A pointer is null, or valid for its length during the call. Buffers do not overlap, and none is
//   kept. Null is LANFIRST_STATUS_NULL, unless its length is zero or a comment allows it.
// - Strings are UTF-8 and end in a zero.
// - A call that gives an error has changed nothing, but for LANFIRST_STATUS_VIOLATION and _BUG.
// - A function that copies a list writes the list's length even if the buffer is too short.
// - A handle that was freed or never made is LANFIRST_STATUS_STALE. Zero is never a handle.
// - Any thread may use a handle, one at a time.
// - `now` is in microseconds, on a monotonic clock.
// - After any call on a node, poll its actions and its events, and set one timer by its timeout.

#ifndef LANFIRST_H
#define LANFIRST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The size of the largest allowed-fast set.
#define LANFIRST_MAX_ALLOWED_FAST 64

// The length of a BitTorrent handshake.
#define LANFIRST_HANDSHAKE_SIZE 68

// The room for a link that `lanfirst_link_format` writes, with its zero.
#define LANFIRST_LINK_SIZE 160

// How a call went. Errors are negative.
typedef enum {
    // It has worked.
    LANFIRST_STATUS_OK = 0,
    // There is nothing to give or to do just now. This is no error.
    LANFIRST_STATUS_NOTHING = 1,
    // A pointer is null.
    LANFIRST_STATUS_NULL = -1,
    // A buffer is too short.
    LANFIRST_STATUS_SHORT_BUFFER = -2,
    // The handle, transfer, job or read has ended, or never was.
    LANFIRST_STATUS_STALE = -3,
    // Another call has the handle: on another thread, or around the write callback.
    LANFIRST_STATUS_BUSY = -4,
    // An argument is out of range or malformed.
    LANFIRST_STATUS_INVALID = -5,
    // The node has not joined that group.
    LANFIRST_STATUS_UNKNOWN_GROUP = -6,
    // The call would pass one of the node's limits.
    LANFIRST_STATUS_LIMIT = -7,
    // The node has stopped.
    LANFIRST_STATUS_STOPPED = -8,
    // Too much waits to be sent. Poll that, and call again.
    LANFIRST_STATUS_BACKLOG = -9,
    // The far end has broken the protocol, and the connection must close.
    LANFIRST_STATUS_VIOLATION = -10,
    // A bug in lanfirst. The handle is good only for freeing.
    LANFIRST_STATUS_BUG = -11,
} lanfirst_status;

// What to do. Each kind names the fields that it sets, and the call that reports its end.
typedef enum {
    // Connect `conn` to `address`. Then: `handle_connected` or `handle_closed`.
    LANFIRST_ACTION_KIND_DIAL,
    // Call `poll_transmit` for `conn` until it has nothing. This comes again only after that.
    LANFIRST_ACTION_KIND_TRANSMIT,
    // Close `conn`, or give up its dial.
    LANFIRST_ACTION_KIND_CLOSE,
    // Make room for the `length` bytes of `transfer`. Then: `handle_prepared` with `job`.
    LANFIRST_ACTION_KIND_PREPARE,
    // Take the SHA-1 of `transfer` from `start` to `end`. Then: `handle_verified` with `job`.
    LANFIRST_ACTION_KIND_VERIFY,
    // Send `data` to `address` from the announcement socket of each interface. It comes only after
    // `set_interfaces`.
    LANFIRST_ACTION_KIND_MULTICAST,
    // Take the SHA-256 of all of `transfer`. Then: `handle_digest` with `job`. This kind and those
    // below come only for `fetch_url`.
    LANFIRST_ACTION_KIND_DIGEST,
    // Ask the origin of `transfer` for its length and version. Then: `handle_probe` with `job`.
    LANFIRST_ACTION_KIND_PROBE,
    // Fetch `transfer` from `start` to `end` into `handle_origin_data`. The origin must still have
    // this `length`, and the validator in `data` if that is not null. Then: `handle_origin_end`.
    LANFIRST_ACTION_KIND_ORIGIN,
    // The origin cannot be fetched in pieces. Download it without the node, which has forgotten
    // `transfer`.
    LANFIRST_ACTION_KIND_PLAIN_DOWNLOAD,
} lanfirst_action_kind;

// What has happened. Each kind names the fields that it sets. Later versions may add kinds.
typedef enum {
    // `transfer` is stored and verified. It is served until it is removed.
    LANFIRST_EVENT_KIND_COMPLETE,
    // After `COMPLETE`: nobody is taking pieces of `transfer` any more, or they have had 30 s.
    LANFIRST_EVENT_KIND_QUIET,
    // `transfer` has ended with some pieces stored: `failure` and `text`. Remove it.
    LANFIRST_EVENT_KIND_PARTIAL,
    // `transfer` has ended with nothing to resume from: `failure` and `text`. Remove it.
    LANFIRST_EVENT_KIND_FAILED,
    // `transfer` could not be read, and is no longer served. Remove it.
    LANFIRST_EVENT_KIND_WITHDRAWN,
    // `transfer` has turned to its origin, for the reason in `text`.
    LANFIRST_EVENT_KIND_USING_ORIGIN,
    // `transfer` takes the version that members last saw, which may be out of date.
    LANFIRST_EVENT_KIND_POSSIBLY_STALE,
    // The source in `text` has sent wrong bytes for `transfer`, and is not asked again.
    LANFIRST_EVENT_KIND_BAD_SOURCE,
    // The member `peer` at `address` has entered the routing table of `group`.
    LANFIRST_EVENT_KIND_PEER_FOUND,
    // The member `peer` has left the routing table of `group`.
    LANFIRST_EVENT_KIND_PEER_LOST,
    // A datagram or a connection from `address` was refused, for the reason in `text`.
    LANFIRST_EVENT_KIND_REFUSED,
    // The node at `address` has our key.
    LANFIRST_EVENT_KIND_CLONE,
    // The member at `address` could not dial us, which points to a firewall on our side.
    LANFIRST_EVENT_KIND_UNREACHABLE,
    // After `stop`: every connection is closed.
    LANFIRST_EVENT_KIND_STOPPED,
} lanfirst_event_kind;

// Why a download has ended.
typedef enum {
    // The event is no failure.
    LANFIRST_FAILURE_NONE,
    // Nobody has the missing pieces.
    LANFIRST_FAILURE_NO_SOURCE,
    // Nobody has them, and the origin has failed.
    LANFIRST_FAILURE_ORIGIN,
    // The content does not have the hash that was asked for.
    LANFIRST_FAILURE_WRONG_HASH,
    // The driver could not store or read the content.
    LANFIRST_FAILURE_STORAGE,
    // The node has stopped, or has left the group.
    LANFIRST_FAILURE_CANCELLED,
    // Any other reason, such as metadata that is unusable or too large.
    LANFIRST_FAILURE_OTHER,
} lanfirst_failure;

// What a message means. Each kind names the fields that it sets.
typedef enum {
    // The bytes call for nothing from the client.
    LANFIRST_PEER_EVENT_KIND_NONE,
    // Without Fast, our requests are gone with that.
    LANFIRST_PEER_EVENT_KIND_CHOKED,
    LANFIRST_PEER_EVENT_KIND_UNCHOKED,
    LANFIRST_PEER_EVENT_KIND_INTERESTED,
    LANFIRST_PEER_EVENT_KIND_NOT_INTERESTED,
    // The peer has `block.piece`.
    LANFIRST_PEER_EVENT_KIND_HAS,
    // The peer has the pieces in this part of its bitfield: `data`.
    LANFIRST_PEER_EVENT_KIND_HAS_BITS,
    LANFIRST_PEER_EVENT_KIND_HAS_ALL,
    // The peer wants `block`, which now waits in `lanfirst_peer_uploads`.
    LANFIRST_PEER_EVENT_KIND_REQUESTED,
    // Part of a `block` that we requested: `data`.
    LANFIRST_PEER_EVENT_KIND_DATA,
    // The peer will not send `block`.
    LANFIRST_PEER_EVENT_KIND_REJECTED,
    // We may request `block.piece` while choked. It does not say that the peer has it.
    LANFIRST_PEER_EVENT_KIND_ALLOWED_FAST,
    // The peer advises `block.piece`. It does not say that the peer has it.
    LANFIRST_PEER_EVENT_KIND_SUGGESTED,
    // Part of a BEP 10 message: `extension` and `data`.
    LANFIRST_PEER_EVENT_KIND_EXTENDED,
} lanfirst_peer_event_kind;

// Which of the Allowed Fast offers that we get are kept. No policy closes the connection.
typedef enum {
    // Any piece that exists. Use it on IP, where libtorrent does not mask the address.
    LANFIRST_OFFER_POLICY_OFF,
    // Our own set, and that of four zero bytes, which libtorrent sends on I2P. Use it on I2P.
    LANFIRST_OFFER_POLICY_LENIENT,
    // Only our own set.
    LANFIRST_OFFER_POLICY_STRICT,
} lanfirst_offer_policy;

// How a request to an origin went. The driver has done its own retries by then.
typedef enum {
    LANFIRST_ORIGIN_OK,
    LANFIRST_ORIGIN_NOT_FOUND,
    LANFIRST_ORIGIN_UNREACHABLE,
    // It has another version than the one being fetched.
    LANFIRST_ORIGIN_CHANGED,
    // It answered, but not with the file.
    LANFIRST_ORIGIN_REFUSED,
} lanfirst_origin;

// What `PREPARE` has found.
typedef enum {
    // Nothing is stored yet.
    LANFIRST_PREPARED_EMPTY,
    // An earlier attempt's bytes are there. Each piece of a torrent is verified before it counts.
    LANFIRST_PREPARED_RESUMED,
    // There is no room.
    LANFIRST_PREPARED_FAILED,
} lanfirst_prepared;

// An IP address and a port.
typedef struct {
    // 4 or 6.
    uint8_t version;
    // In network order. IPv4 takes the first four bytes.
    uint8_t ip[16];
    // In the machine's own order.
    uint16_t port;
    // The index of the interface, which a link-local IPv6 address needs.
    uint32_t scope;
} lanfirst_address;

// The four bytes that stand for the receiver of an allowed-fast set.
typedef struct {
    uint8_t bytes[4];
} lanfirst_receiver;

// The SHA-256 of a file, or of an I2P destination.
typedef struct {
    uint8_t bytes[32];
} lanfirst_sha256;

// An info hash, a SHA-1, a peer ID, a node's ID or a group's fingerprint.
typedef struct {
    uint8_t bytes[20];
} lanfirst_id;

// An I2P peer's address.
typedef struct {
    lanfirst_sha256 hash;
    // Its `.b32.i2p` name.
    char name[61];
} lanfirst_destination;

// A BitTorrent handshake.
typedef struct {
    // The Fast bit of BEP 6.
    bool fast;
    // The extension bit of BEP 10.
    bool extended;
    lanfirst_id info_hash;
    lanfirst_id peer_id;
} lanfirst_handshake;

// A whole node. It has no sockets, files, threads or clock: its driver has those.
typedef struct {
    uint64_t handle;
} lanfirst_node;

// Something for the driver to do. Jobs may end in any order.
typedef struct {
    lanfirst_action_kind kind;
    // Never zero, and never used again.
    uint64_t conn;
    lanfirst_address address;
    uint64_t job;
    uint64_t transfer;
    uint64_t start;
    uint64_t end;
    uint64_t length;
    // It lasts until the next `poll_action` on this node, or until the node is freed.
    const uint8_t *data;
    size_t data_length;
} lanfirst_action;

// Something that has happened.
typedef struct {
    lanfirst_event_kind kind;
    uint64_t transfer;
    lanfirst_failure failure;
    lanfirst_id group;
    lanfirst_id peer;
    lanfirst_address address;
    // For people to read.
    char text[128];
} lanfirst_event;

// What an origin says of its file.
typedef struct {
    // A `lanfirst_origin`. The other fields count only with the first.
    uint32_t outcome;
    bool has_length;
    uint64_t length;
    // A strong ETag, or else the Last-Modified date, or else null.
    const char *validator;
    // Whether the response forbids shared caches.
    bool is_private;
    // When it said so, in Unix seconds.
    uint64_t seen;
} lanfirst_probe;

// Stores bytes of a transfer, which lie within the length of its `PREPARE`. It says whether it has;
// false ends the download. It must not unwind or jump out. Calls on its own node are `BUSY`.
typedef bool (*lanfirst_write_callback)(void *context,
                                        uint64_t transfer,
                                        uint64_t offset,
                                        const uint8_t *bytes,
                                        size_t length);

// How a node behaves. Start from `lanfirst_config_default`.
typedef struct {
    // The TCP port on which the driver accepts links.
    uint16_t port;
    // The most plaintext in a link's record, from 2,048 to the default. It sets the buffers' size.
    size_t record;
    // The most bytes that are requested at once.
    size_t window;
    // How many peers are unchoked at once.
    size_t upload_slots;
    // How long a download goes on with no source, in microseconds. Zero means 15 s.
    uint64_t patience;
} lanfirst_config;

// A node's key, a random seed or a group's secret.
typedef struct {
    uint8_t bytes[32];
} lanfirst_secret;

// What `lanfirst_node_poll_transmit` has put in the buffer.
typedef struct {
    // The number of bytes to send, unless there is a gap.
    size_t length;
    // If it is not zero, the buffer has a gap for content. Fill that, and call `handle_read`.
    size_t gap_length;
    // Where the gap starts in the buffer.
    size_t gap_start;
    // Whose content belongs in it, and from where.
    uint64_t transfer;
    uint64_t offset;
} lanfirst_transmit;

// How far a transfer has come, in verified bytes.
typedef struct {
    // Whether `length` is known yet.
    bool has_length;
    uint64_t length;
    uint64_t lan_bytes;
    uint64_t origin_bytes;
    // Bytes that were there already.
    uint64_t reused_bytes;
    uint64_t uploaded_bytes;
    // Peers with an open channel.
    size_t peers;
} lanfirst_progress;

// The terms of one connection.
typedef struct {
    // Whether both handshakes have set the Fast bit.
    bool fast;
    // The torrent's length.
    uint64_t length;
    // Zero while the metadata is still to come.
    uint32_t piece_length;
    // Whether a later Bitfield or Have All counts as Haves. aria2 sends them so.
    bool late_bitfields;
    // A `lanfirst_offer_policy`. All but the first need the two fields that follow.
    uint32_t offer_policy;
    // What stands for us.
    lanfirst_receiver own;
    lanfirst_id info_hash;
} lanfirst_peer_config;

// One end of a BitTorrent connection, from just after the handshakes. It keeps the rules of BEP 3
// and BEP 6, and up to 256 requests in each direction. The pieces and the policies are the client's.
typedef struct {
    uint64_t handle;
} lanfirst_peer;

// A range of one piece.
typedef struct {
    uint32_t piece;
    uint32_t begin;
    uint32_t length;
} lanfirst_block;

// One message of the peer's, or as much of its payload as has arrived.
typedef struct {
    lanfirst_peer_event_kind kind;
    lanfirst_block block;
    uint8_t extension;
    // It points into the bytes that were passed in.
    const uint8_t *data;
    uint32_t data_length;
    // Where `data` starts in the payload, which has `total` bytes.
    uint32_t offset;
    uint32_t total;
    // After `LANFIRST_STATUS_VIOLATION`, the rule that was broken. Else it is empty.
    char violation[64];
} lanfirst_peer_event;

// What a link says.
typedef struct {
    lanfirst_id info_hash;
    // Whether it holds the secret of a one-off group. If not, it is for a group that both are in.
    bool has_secret;
    lanfirst_secret secret;
} lanfirst_link;

// A link, as a string.
typedef struct {
    char text[LANFIRST_LINK_SIZE];
} lanfirst_link_text;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The receiver at an IP address: its /24, or for IPv6 a hash of its /48.
lanfirst_status lanfirst_receiver_of_ip(lanfirst_address address, lanfirst_receiver *receiver);

// The receiver on I2P with this destination hash.
lanfirst_receiver lanfirst_receiver_of_i2p(lanfirst_sha256 hash);

// Writes the canonical set of `k` pieces, in order, or all the pieces if they are fewer. A `k`
// above `LANFIRST_MAX_ALLOWED_FAST` is invalid.
lanfirst_status lanfirst_allowed_fast(lanfirst_receiver receiver,
                                      lanfirst_id info_hash,
                                      uint32_t pieces,
                                      size_t k,
                                      uint32_t *set,
                                      size_t capacity,
                                      size_t *count);

// Reads an I2P destination in base64, or the private key that starts with it.
lanfirst_status lanfirst_destination_of_base64(const char *base64, lanfirst_destination *destination);

// Reads a `.b32.i2p` name.
lanfirst_status lanfirst_destination_of_name(const char *name, lanfirst_destination *destination);

// Writes `LANFIRST_HANDSHAKE_SIZE` bytes.
lanfirst_status lanfirst_handshake_encode(lanfirst_handshake handshake, uint8_t *buffer, size_t capacity);

// Reads the start of a stream. It is `LANFIRST_STATUS_NOTHING` until the whole handshake is there,
// and `LANFIRST_STATUS_VIOLATION` as soon as it cannot be one.
lanfirst_status lanfirst_handshake_decode(const uint8_t *bytes, size_t length, lanfirst_handshake *handshake);

// Gives the next action, or `LANFIRST_STATUS_NOTHING`.
lanfirst_status lanfirst_node_poll_action(lanfirst_node node, lanfirst_action *action);

// Gives the next event, or `LANFIRST_STATUS_NOTHING`.
lanfirst_status lanfirst_node_poll_event(lanfirst_node node, lanfirst_event *event);

// Ends a `PREPARE` with a `lanfirst_prepared`.
lanfirst_status lanfirst_node_handle_prepared(lanfirst_node node, uint64_t now, uint64_t job, uint32_t prepared);

// Ends a `VERIFY`. `hash` is null if the bytes could not be read.
lanfirst_status lanfirst_node_handle_verified(lanfirst_node node, uint64_t now, uint64_t job, const lanfirst_id *hash);

// Ends a `DIGEST`. `digest` is null if the bytes could not be read.
lanfirst_status lanfirst_node_handle_digest(lanfirst_node node,
                                            uint64_t now,
                                            uint64_t job,
                                            const lanfirst_sha256 *digest);

// Ends a `PROBE`.
lanfirst_status lanfirst_node_handle_probe(lanfirst_node node, uint64_t now, uint64_t job, lanfirst_probe probe);

// Takes the next bytes of an `ORIGIN`, which start at `offset` in the file, and passes those that
// are needed to `write`. `LANFIRST_STATUS_NOTHING` means that the job has ended, and should stop.
lanfirst_status lanfirst_node_handle_origin_data(lanfirst_node node,
                                                 uint64_t now,
                                                 uint64_t job,
                                                 uint64_t offset,
                                                 const uint8_t *bytes,
                                                 size_t length,
                                                 lanfirst_write_callback write,
                                                 void *context);

// The origin ignores ranges: this job's data starts at zero, and runs to the file's end.
lanfirst_status lanfirst_node_handle_origin_without_ranges(lanfirst_node node, uint64_t now, uint64_t job);

// Ends an `ORIGIN` with a `lanfirst_origin`.
lanfirst_status lanfirst_node_handle_origin_end(lanfirst_node node, uint64_t now, uint64_t job, uint32_t outcome);

// The settings of the lanfirst command.
lanfirst_config lanfirst_config_default(void);

// Makes a node with no group and no transfer. `key` is its lasting identity. `seed` must be fresh
// and random each time, since the keys of every link follow from it.
lanfirst_status lanfirst_node_new(uint64_t now,
                                  lanfirst_config config,
                                  lanfirst_secret key,
                                  lanfirst_secret seed,
                                  lanfirst_node *node);

// Ends a node at once. To say goodbye first, use `lanfirst_node_stop`.
lanfirst_status lanfirst_node_free(lanfirst_node node);

// Cancels every download and closes every connection. Go on driving until the event `STOPPED`.
lanfirst_status lanfirst_node_stop(lanfirst_node node, uint64_t now);

// The size of the buffers for a connection's bytes, in each direction.
lanfirst_status lanfirst_node_buffer_size(lanfirst_node node, size_t *size);

// Joins a group, and gives its fingerprint.
lanfirst_status lanfirst_node_join(lanfirst_node node, uint64_t now, lanfirst_secret secret, lanfirst_id *group);

// Leaves a group. Its downloads fail as cancelled, and its shares are withdrawn.
lanfirst_status lanfirst_node_leave(lanfirst_node node, uint64_t now, lanfirst_id group);

// When to call `lanfirst_node_handle_timeout`, or `LANFIRST_STATUS_NOTHING`.
lanfirst_status lanfirst_node_poll_timeout(lanfirst_node node, uint64_t *deadline);

// Runs the timers that are due. Calling it early or often does no harm.
lanfirst_status lanfirst_node_handle_timeout(lanfirst_node node, uint64_t now);

// Turns multicast discovery on, with the whole list of this machine's addresses. The `scope` of each
// is its interface's index, for IPv4 too. The driver has joined 239.255.0.251 and ff02::d on a UDP
// port from 17500 to 17510.
lanfirst_status lanfirst_node_set_interfaces(lanfirst_node node,
                                             uint64_t now,
                                             const lanfirst_address *addresses,
                                             size_t count);

// Adds the address of a member, for networks that drop multicast.
lanfirst_status lanfirst_node_add_peer(lanfirst_node node, uint64_t now, lanfirst_address address);

// A datagram has come to an announcement socket.
lanfirst_status lanfirst_node_handle_datagram(lanfirst_node node,
                                              uint64_t now,
                                              lanfirst_address from,
                                              const uint8_t *datagram,
                                              size_t length);

// A connection has come in. Unless this gives `LANFIRST_STATUS_OK`, close it.
lanfirst_status lanfirst_node_handle_accept(lanfirst_node node,
                                            uint64_t now,
                                            lanfirst_address local,
                                            lanfirst_address remote,
                                            uint64_t *conn);

// A dial has connected. Like every call about a connection, it is ignored if that has ended.
lanfirst_status lanfirst_node_handle_connected(lanfirst_node node, uint64_t now, uint64_t conn, lanfirst_address local);

// A connection has ended, or a dial has failed. No `CLOSE` follows.
lanfirst_status lanfirst_node_handle_closed(lanfirst_node node, uint64_t now, uint64_t conn);

// Takes bytes that have arrived, decrypting in place, and passes their content to `write`. Those
// that it has not `used`, always less than the buffer size, must come again with what follows them.
lanfirst_status lanfirst_node_handle_stream(lanfirst_node node,
                                            uint64_t now,
                                            uint64_t conn,
                                            uint8_t *bytes,
                                            size_t length,
                                            lanfirst_write_callback write,
                                            void *context,
                                            size_t *used);

// Puts the next bytes for a connection at the start of a buffer of the node's buffer size, or gives
// `LANFIRST_STATUS_NOTHING`. All of them must be sent, so call it only once the last have gone.
lanfirst_status lanfirst_node_poll_transmit(lanfirst_node node,
                                            uint64_t now,
                                            uint64_t conn,
                                            uint8_t *buffer,
                                            size_t capacity,
                                            lanfirst_transmit *transmit);

// Finishes the buffer whose gap has been filled, or could not be, and gives the number of bytes to
// send. Go on polling after it.
lanfirst_status lanfirst_node_handle_read(lanfirst_node node,
                                          uint64_t now,
                                          uint64_t conn,
                                          uint8_t *buffer,
                                          size_t capacity,
                                          bool is_filled,
                                          size_t *length);

// Serves a torrent that the driver has stored whole, given its info dictionary.
lanfirst_status lanfirst_node_share(lanfirst_node node,
                                    uint64_t now,
                                    lanfirst_id group,
                                    const uint8_t *info,
                                    size_t length,
                                    uint64_t *transfer);

// Fetches a torrent from a group, and serves it there. It ends in `COMPLETE`, `PARTIAL` or `FAILED`.
lanfirst_status lanfirst_node_fetch(lanfirst_node node,
                                    uint64_t now,
                                    lanfirst_id group,
                                    lanfirst_id info_hash,
                                    uint64_t *transfer);

// Fetches a URL from a group, and asks the driver for what nobody has. Members meet only if they
// spell the URL alike. `sha256` may be null. If the origin `takes_credentials`, nothing is offered.
lanfirst_status lanfirst_node_fetch_url(lanfirst_node node,
                                        uint64_t now,
                                        lanfirst_id group,
                                        const char *url,
                                        const lanfirst_sha256 *sha256,
                                        bool takes_credentials,
                                        uint64_t *transfer);

// Cancels a download or stops serving, and forgets the transfer and its jobs. No event follows.
lanfirst_status lanfirst_node_remove(lanfirst_node node, uint64_t now, uint64_t transfer);

// How far a transfer has come.
lanfirst_status lanfirst_node_progress(lanfirst_node node, uint64_t transfer, lanfirst_progress *progress);

// Copies a torrent's info dictionary, which names its files. It is `LANFIRST_STATUS_NOTHING` before
// the transfer's `PREPARE`, and for a URL.
lanfirst_status lanfirst_node_info(lanfirst_node node,
                                   uint64_t transfer,
                                   uint8_t *info,
                                   size_t capacity,
                                   size_t *length);

// Starts a peer wire, and queues our Bitfield, Have All or Have None. `bitfield` is as on the wire,
// or empty if we have no piece.
lanfirst_status lanfirst_peer_new(lanfirst_peer_config config,
                                  const uint8_t *bitfield,
                                  size_t length,
                                  lanfirst_peer *peer);

// Ends a peer wire.
lanfirst_status lanfirst_peer_free(lanfirst_peer peer);

// Takes at most one message from bytes that have arrived, which may be split anywhere. Call it
// again with those that it has not `used`.
lanfirst_status lanfirst_peer_handle_bytes(lanfirst_peer peer,
                                           const uint8_t *bytes,
                                           size_t length,
                                           size_t *used,
                                           lanfirst_peer_event *event);

// Gives the next bytes to send, or `LANFIRST_STATUS_NOTHING`. While 256 KiB wait, the other calls
// that could add to them give `LANFIRST_STATUS_BACKLOG`.
lanfirst_status lanfirst_peer_poll_transmit(lanfirst_peer peer, uint8_t *buffer, size_t capacity, size_t *length);

// The metadata has arrived.
lanfirst_status lanfirst_peer_set_layout(lanfirst_peer peer, uint64_t length, uint32_t piece_length);

// We have gained a piece. It sends Have, and takes requests for the piece from now on.
lanfirst_status lanfirst_peer_have(lanfirst_peer peer, uint32_t piece);

// Chokes or unchokes the peer. Choke goes first, and then a Reject for each request that it ends.
lanfirst_status lanfirst_peer_set_choking(lanfirst_peer peer, bool choking);

// Says whether the peer has something that we want.
lanfirst_status lanfirst_peer_set_interested(lanfirst_peer peer, bool interested);

// Lets the peer request a piece while choked. It sends nothing the second time, without Fast, past
// 32 offers, or once the peer has more than 10 pieces.
lanfirst_status lanfirst_peer_offer(lanfirst_peer peer, uint32_t piece);

// Advises a piece, which we should have: some clients read Suggest as Have. It needs Fast.
lanfirst_status lanfirst_peer_suggest(lanfirst_peer peer, uint32_t piece);

// Requests a block. It is `LANFIRST_STATUS_NOTHING` if we are choked for its piece, or if too many
// requests are open.
lanfirst_status lanfirst_peer_request(lanfirst_peer peer, lanfirst_block block);

// Cancels a request, if it is open. Its block may still arrive.
lanfirst_status lanfirst_peer_cancel(lanfirst_peer peer, lanfirst_block block);

// Sends the first block of `lanfirst_peer_uploads`. Any other, such as one that the peer has
// cancelled while it was being read, is `LANFIRST_STATUS_STALE`. So each request gets one answer.
lanfirst_status lanfirst_peer_serve(lanfirst_peer peer, lanfirst_block block, const uint8_t *data, size_t length);

// Declines that block instead.
lanfirst_status lanfirst_peer_reject(lanfirst_peer peer, lanfirst_block block);

// Sends a BEP 10 message of up to 1 MiB.
lanfirst_status lanfirst_peer_send_extended(lanfirst_peer peer,
                                            uint8_t extension,
                                            const uint8_t *payload,
                                            size_t length);

// Sends a keep-alive.
lanfirst_status lanfirst_peer_keep_alive(lanfirst_peer peer);

// Lists the peer's requests that wait for an answer, oldest first.
lanfirst_status lanfirst_peer_uploads(lanfirst_peer peer, lanfirst_block *blocks, size_t capacity, size_t *count);

// Lists our requests that are neither answered nor cancelled, oldest first.
lanfirst_status lanfirst_peer_requests(lanfirst_peer peer, lanfirst_block *blocks, size_t capacity, size_t *count);

// Lists the pieces that we may request while choked.
lanfirst_status lanfirst_peer_allowed(lanfirst_peer peer, uint32_t *pieces, size_t capacity, size_t *count);

// What a status means, in a string that lasts for ever. It takes any number.
const char *lanfirst_strerror(int32_t status);

// The SHA-1 of some bytes, for a driver that has none of its own.
lanfirst_status lanfirst_sha1(const uint8_t *bytes, size_t length, lanfirst_id *hash);

// Writes the info dictionary of one file, given the SHA-1 of each of its pieces. Its own SHA-1 is
// the info hash. It takes the name's length, 20 bytes a piece, and at most 100 more.
lanfirst_status lanfirst_info_build(const char *name,
                                    uint64_t file_length,
                                    uint32_t piece_length,
                                    const lanfirst_id *hashes,
                                    size_t pieces,
                                    uint8_t *info,
                                    size_t capacity,
                                    size_t *length);

// Reads a link, or any other magnet URI. A mistyped one is `LANFIRST_STATUS_INVALID`.
lanfirst_status lanfirst_link_parse(const char *text, lanfirst_link *link);

// Writes a link that `lanfirst get` takes.
lanfirst_status lanfirst_link_format(lanfirst_link link, lanfirst_link_text *text);

// Reads the group's secret from an invite, as `lanfirst group new` prints it.
lanfirst_status lanfirst_invite_parse(const char *text, lanfirst_secret *secret);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LANFIRST_H */

"""BEP 6's rules as traces. Each asserts only what the BEP demands of any client."""

from collections.abc import Iterator

from .kit import Cases, Json, all_of, among, any_of, unordered
from .traces import (
    EVERY_PIECE,
    FAST_MESSAGES,
    A,
    B,
    C,
    answers,
    block,
    closes,
    do,
    fetching,
    hear,
    may_close,
    msg,
    plain,
    seeding,
    trace,
)

SEMANTICS = "Modifications to Semantics of Existing Messages"
OPENING = "bitfield have_all have_none"


def rule(number: int, section: str, level: str = "must") -> Cases:
    return Cases(f"bep6/rule-{number}", "bt.peer", f"fast-{number}", f"BEP 6, {section}", level)


def one_answer(request: Json) -> Json:
    return {"type": any_of("piece", "reject"), **request}


def negotiation() -> Iterator[Json]:
    cases = rule(1, "introduction, and each message's section")
    for kind, fields in {
        "have_all": {},
        "have_none": {},
        "suggest": {"piece": 1},
        "allowed_fast": {"piece": 1},
    }.items():
        steps = [hear("bitfield", bits="fffff0"), hear(kind, fields)] if fields else [hear(kind)]
        about, held = f"With both bits set, `{kind}` is taken.", [] if kind == "have_none" else EVERY_PIECE
        yield cases.valid(f"on-{kind}", about, trace(*steps), peer_has=held)
        yield closes(cases, f"peer-off-{kind}", f"Without the peer's bit, `{kind}` closes.", plain(*steps))
        yield closes(cases, f"own-off-{kind}", f"Without our own bit, `{kind}` closes.", trace(*steps, fast=False))
    steps = [hear("bitfield", bits="fffff0"), hear("unchoke"), do("request", A), hear("reject", A)]
    yield cases.valid("on-reject", "With both bits set, `reject` is taken.", trace(*steps), pending=[])
    yield closes(cases, "peer-off-reject", "Without the peer's bit, even a fitting `reject` closes.", plain(*steps))
    yield closes(cases, "own-off-reject", "Without our own bit, `reject` closes.", trace(*steps, fast=False))
    given = trace(hear("have_all"), peer_reserved="fffffffffffffffb")
    yield closes(cases, "other-bits", "No other reserved bit turns the extension on.", given)

    nothing = among(FAST_MESSAGES, [])
    given = plain(hear("interested"), do("offer", piece=1), do("suggest", piece=1), have=EVERY_PIECE)
    expected = all_of(nothing, among(OPENING, [msg("bitfield", bits="fffff0")]))
    yield cases.declines("off-seed", "While off, a seed sends a Bitfield and no offer or advice.", given, sent=expected)
    yield cases.declines("off-empty", "While off, Have None is not sent.", plain(hear("unchoke")), sent=nothing)
    steps = [hear("interested"), do("unchoke"), hear("request", A), hear("request", B), hear("cancel", A), do("choke")]
    about = "While off, neither Cancel nor Choke draws a Reject."
    yield cases.declines("off-no-reject", about, plain(*steps, have=EVERY_PIECE), sent=nothing)


def one_answer_each() -> Iterator[Json]:
    cases = rule(2, SEMANTICS)
    unchoke, serve = do("unchoke"), do("serve")
    given = seeding(unchoke, hear("request", A), serve, serve)
    yield cases.valid("one", "A request gets one answer.", given, sent=answers([one_answer(A)]))
    given = seeding(unchoke, hear("request", A), hear("request", B), hear("request", C), serve)
    expected = answers(unordered([one_answer(each) for each in (A, B, C)]))
    yield cases.valid("pipelined", "Three requests get one answer each.", given, sent=expected)
    given = seeding(unchoke, hear("request", block(19, 0, 1000)), serve)
    expected = answers([one_answer(block(19, 0, 1000))])
    yield cases.valid("last-block", "The short last block gets one answer.", given, sent=expected)
    # BEP 6 guarantees one answer, but says only "should" of a cancelled request.
    should = rule(2, SEMANTICS, "should")
    given = seeding(unchoke, hear("request", A), hear("cancel", A), serve)
    yield should.valid("cancelled", "A cancelled request still gets one.", given, sent=answers([one_answer(A)]))
    given = seeding(unchoke, hear("request", A), hear("cancel", A), hear("cancel", A), serve)
    yield should.valid("cancelled-twice", "A second Cancel draws no second.", given, sent=answers([one_answer(A)]))
    given = seeding(unchoke, hear("request", A), serve, hear("cancel", A), serve)
    yield cases.valid("cancel-crosses", "A Cancel after the answer draws none.", given, sent=answers([one_answer(A)]))
    given = seeding(unchoke, hear("request", A), hear("cancel", A), do("choke"), serve)
    yield should.valid("cancel-then-choke", "Cancel and Choke draw one in all.", given, sent=answers([one_answer(A)]))
    given = seeding(unchoke, hear("request", A), serve, hear("request", A), serve)
    yield cases.valid(
        "asked-again", "A new request for a block gets its own.", given, sent=answers([one_answer(A)] * 2)
    )
    given = seeding(unchoke, hear("cancel", A))
    yield may_close(cases, "cancel-alone", "A Cancel for no request draws no answer.", given, sent=answers([]))
    given = seeding(unchoke, hear("request", A), serve, have=[0])
    about = "A request for a piece that we lack is rejected, unless the connection closes."
    yield cases.acceptable("lacking", about, given, sent=answers([msg("reject", A)]))
    given = fetching(do("request", A), do("request", B), hear("reject", A))
    yield cases.declines("reject-ends", "A Reject ends its own request, with no data.", given, pending=[B], received=[])


def choke_keeps_requests() -> Iterator[Json]:
    cases = rule(3, SEMANTICS)
    asked = [do("request", A), do("request", B), hear("choke")]
    yield cases.valid("still-pending", "Requests outlive a Choke.", fetching(*asked), pending=unordered([A, B]))
    given = fetching(*asked, hear("piece", A))
    yield cases.valid("piece-after", "A block after the Choke is taken.", given, received=[A], pending=[B])
    given = fetching(*asked, hear("reject", A), hear("reject", B))
    yield cases.valid("rejects-after", "The Rejects after a Choke are expected.", given, pending=[])
    given = fetching(*asked, hear("unchoke"), hear("piece", B))
    yield cases.valid("unchoked-again", "Requests outlive Choke and Unchoke.", given, received=[B], pending=[A])
    given = fetching(*asked, hear("piece", A) | {"at": 3000})
    yield cases.valid("seconds-later", "Buffers can take seconds to drain.", given, received=[A])


def unrequested() -> Iterator[Json]:
    for number, kind, cases in [(4, "piece", rule(4, SEMANTICS)), (6, "reject", rule(6, "Reject Request", "should"))]:
        ask, taken = do("request", A), [A] if number == 4 else []
        given = fetching(ask, hear(kind, A))
        yield cases.valid("requested", f"A `{kind}` for our request ends it.", given, pending=[], received=taken)
        given = fetching(ask, do("request", B), hear(kind, B))
        yield cases.valid("out-of-order", f"A `{kind}` may answer a later request first.", given, pending=[A])
        given = fetching(ask, do("cancel", A), hear(kind, A))
        yield cases.valid("cancelled", f"A `{kind}` may answer a cancelled request.", given, pending=[])
        given = fetching(ask, do("cancel", A), hear("choke"), hear(kind, A))
        yield cases.valid("cancelled-and-choked", "A Choke does not change that.", given, pending=[])
        yield closes(cases, "never", f"A `{kind}` with no request closes.", fetching(hear(kind, A)))
        for name, other in {"piece": B, "offset": block(1, 16384), "length": block(1, 0, 8192)}.items():
            yield closes(
                cases, f"other-{name}", f"A `{kind}` with another {name} closes.", fetching(ask, hear(kind, other))
            )
        given = fetching(hear("allowed_fast", piece=1), hear(kind, A))
        yield closes(cases, "only-offered", "An offer is not a request.", given)
        given = seeding(do("unchoke"), hear("request", A), hear(kind, A))
        yield closes(cases, "peers-own", "The peer's own request is not ours.", given)
        given = fetching(ask, hear("reject", A), hear(kind, A))
        yield may_close(cases, "second-answer", "A second answer may close.", given, pending=[])


def opening() -> Iterator[Json]:
    cases = rule(5, "Have All/Have None")
    for name, have, choices in [
        ("seed", EVERY_PIECE, [msg("have_all"), msg("bitfield", bits="fffff0")]),
        ("empty", [], [msg("have_none"), msg("bitfield", bits="000000")]),
        ("partial", [0, 9, 19], [msg("bitfield", bits="804010")]),
        ("all-but-one", EVERY_PIECE[:-1], [msg("bitfield", bits="ffffe0")]),
    ]:
        given = seeding(do("unchoke"), have=have)
        expected = among(f"{OPENING} unchoke", [any_of(*choices), msg("unchoke")])
        yield cases.valid(f"sends-{name}", "Exactly one of the three is sent, and first.", given, sent=expected)
    yield cases.valid(
        "bitfield", "A Bitfield is still good.", trace(hear("bitfield", bits="804010")), peer_has=[0, 9, 19]
    )
    given = trace(hear("have_none"), hear("have", piece=19))
    yield cases.valid("have-after", "Have adds to Have None.", given, peer_has=[19])
    about = "The BEP binds the sender, and leaves open what the receiver of a breach does."
    yield may_close(cases, "missing", about, trace(hear("have", piece=3)), peer_has=[3])
    yield may_close(cases, "repeated", about, trace(hear("have_all"), hear("have_all")), peer_has=EVERY_PIECE)


def choking() -> Iterator[Json]:
    must, should = rule(7, "Reject Request"), rule(7, "Reject Request", "should")
    asked, serve = [do("unchoke"), hear("request", A), hear("request", B)], do("serve")
    both = unordered([msg("reject", A), msg("reject", B)])
    given = seeding(*asked, do("choke"), serve)
    yield must.declines("rejects-all", "Choking rejects every waiting request.", given, sent=answers(both))
    given = seeding(*asked, do("choke"), do("unchoke"), serve)
    yield must.declines("stay-rejected", "Unchoking does not bring them back.", given, sent=answers(both))
    given = seeding(do("unchoke"), hear("request", A), serve, do("choke"), serve)
    yield must.valid("already-answered", "What was answered is not rejected.", given, sent=answers([one_answer(A)]))
    given, order = seeding(*asked, do("choke"), serve), [msg("choke"), msg("reject"), msg("reject")]
    yield should.declines("choke-first", "Choke goes ahead of the Rejects.", given, sent=among("choke reject", order))
    given = seeding(do("offer", piece=2), *asked, do("choke"), serve)
    expected = answers(unordered([msg("reject", A), msg("piece", B)]))
    yield should.valid("spares-the-set", "A request in the allowed-fast set is still served.", given, sent=expected)

    cases, rejected = rule(8, "Reject Request", "should"), answers([msg("reject", A)])
    given = seeding(hear("request", A), serve)
    yield cases.declines("from-the-start", "A peer starts out choked, so it is rejected.", given, sent=rejected)
    given = seeding(do("unchoke"), do("choke"), hear("request", A), serve)
    yield cases.declines("crosses-choke", "A request that crossed the Choke is rejected.", given, sent=rejected)
    given = seeding(do("unchoke"), do("choke"), hear("request", A) | {"at": 1500}, serve | {"at": 1510})
    yield cases.declines("was-buffered", "So is one that spent 1.5 s in buffers.", given, sent=rejected)
    given = seeding(do("offer", piece=2), hear("request", A), serve)
    yield cases.declines("outside-the-set", "An offer covers only its own piece.", given, sent=rejected)
    given = seeding(hear("allowed_fast", piece=1), hear("request", A), serve)
    yield cases.declines("peers-own-offer", "The peer's offer to us allows it nothing.", given, sent=rejected)
    given = seeding(do("offer", piece=2), hear("request", B), hear("request", C), serve)
    expected = answers(unordered([msg("piece", B), msg("piece", C)]))
    yield cases.valid("inside-the-set", "Each block of an offered piece is served.", given, sent=expected)
    many = [block(piece, begin) for piece in range(10) for begin in range(0, 65536, 16384)]
    given = seeding(*(hear("request", each) for each in many), serve)
    about, expected = "Many such requests may close.", answers(unordered([msg("reject", each) for each in many]))
    yield cases.acceptable("excessive", about, given, sent=expected)


def offers() -> Iterator[Json]:
    cases, offer = rule(9, "Allowed Fast"), hear("allowed_fast", piece=1)
    yield cases.declines("not-possession", "An offer is not a Have.", trace(hear("have_none"), offer), peer_has=[])
    given = trace(hear("bitfield", bits="800000"), offer)
    yield cases.declines("not-in-bitfield", "It may name a piece that the sender lacks.", given, peer_has=[0])
    given = fetching(do("request", B), hear("piece", B), offer | {"at": 30000})
    yield cases.valid("late", "An offer may come at any time.", given, received=[B])
    yield cases.valid(
        "repeated", "An offer may come twice.", trace(hear("have_all"), offer, offer), peer_has=EVERY_PIECE
    )
    given = trace(hear("have_all"), hear("allowed_fast", piece=20))
    yield may_close(cases, "past-the-end", "An index past the end does no harm.", given, peer_has=EVERY_PIECE)
    given = trace(hear("have_all"), offer, do("request", A))
    about = "An offer is advice: the receiver may request the piece while choked, or not."
    yield cases.valid("may-request", about, given, sent=among("request", any_of([], [msg("request", A)])))

    cases, serve = rule(10, "Allowed Fast", "should"), do("serve")
    given = seeding(*(do("offer", piece=piece) for piece in range(10)))
    expected = among("allowed_fast", unordered([msg("allowed_fast", piece=piece) for piece in range(10)]))
    yield cases.valid("ten-offers", "A starting peer is sent its offers.", given, sent=expected)
    cases = rule(10, "Allowed Fast")
    given = seeding(
        do("offer", piece=1), *(hear("have", piece=piece) for piece in range(5, 16)), hear("request", A), serve
    )
    yield cases.valid("no-longer-starting", "With 11 pieces, either answer.", given, sent=answers([one_answer(A)]))
    given = seeding(do("offer", piece=1), hear("request", A), serve, hear("request", A), serve)
    yield cases.valid("already-sent", "For a block sent before, either.", given, sent=answers([one_answer(A)] * 2))
    given = seeding(do("offer", piece=1), hear("request", A), serve, have=[0])
    about = "An offered piece that we lack is not served."
    yield cases.acceptable("offered-but-lacking", about, given, sent=answers([msg("reject", A)]))


def suggestions() -> Iterator[Json]:
    cases = rule(12, "Suggest Piece")
    given = trace(hear("have_all"), *(hear("suggest", piece=piece) for piece in (3, 1, 3, 19)))
    yield cases.valid("several", "Several may be outstanding.", given, peer_has=EVERY_PIECE)
    given = fetching(hear("suggest", piece=5), do("request", A), hear("piece", A))
    yield cases.valid("only-advice", "Other pieces may still be fetched.", given, received=[A])
    given = seeding(do("suggest", piece=7))
    yield cases.valid("sent", "A seed can suggest.", given, sent=among("suggest", [msg("suggest", piece=7)]))
    given = seeding(do("suggest", piece=1), hear("request", A), do("serve"))
    about = "Suggesting a piece does not put it in the allowed-fast set."
    yield rule(12, "Reject Request", "should").declines("not-an-offer", about, given, sent=answers([msg("reject", A)]))
    given = trace(hear("have_all"), hear("suggest", piece=20))
    yield may_close(cases, "past-the-end", "An index past the end does no harm.", given, peer_has=EVERY_PIECE)


def vectors() -> Iterator[Json]:
    for make in (
        negotiation,
        one_answer_each,
        choke_keeps_requests,
        unrequested,
        opening,
        choking,
        offers,
        suggestions,
    ):
        yield from make()

use super::replies::{Replies, Step};
use crate::inquiry::Says;
use crate::node::ConnId;

const HAVE: Says<'_> = Says::Have { length: 4, sends_body: false, version: None };
const SENDS: Says<'_> = Says::Have { length: 4, sends_body: true, version: None };

/// Two members were asked, the first for the body. Each answer names its member.
fn step(answers: &[(u64, Says<'_>)], silent: u64) -> std::string::String {
    let mut replies = Replies::default();
    replies.note_asked(ConnId::from_u64(1), true);
    replies.note_asked(ConnId::from_u64(2), false);
    answers.iter().for_each(|(from, says)| replies.handle_answer(ConnId::from_u64(*from), says.clone()));
    match replies.step(|conn| conn.as_u64() == silent) {
        Step::Wait => "wait".into(),
        Step::AskForBody(holder) => std::format!("ask {}", holder.as_u64()),
        Step::Deliver(body) => std::string::String::from_utf8(body.bytes).unwrap(),
        Step::Transfer(_) => "transfer".into(),
        Step::Unsure => "unsure".into(),
        Step::EachAlone => "alone".into(),
        Step::Nobody => "nobody".into(),
    }
}

#[test]
fn the_next_step_follows_from_the_answers() {
    type Answers<'a> = &'a [(u64, Says<'a>)];
    let cases: [(Answers<'_>, u64, &str); 14] = [
        (&[(1, Says::No)], 0, "wait"),
        (&[(1, Says::No), (2, Says::No)], 0, "nobody"),
        (&[(1, Says::No), (2, Says::Wait)], 0, "wait"),
        (&[(1, Says::No), (2, Says::Wait)], 2, "nobody"),
        (&[(1, Says::Wait), (2, Says::Wait), (1, Says::No)], 0, "alone"),
        (&[(2, HAVE)], 0, "wait"),
        (&[(2, HAVE)], 1, "ask 2"),
        (&[(1, Says::Wait), (2, HAVE)], 0, "ask 2"),
        (&[(1, Says::Wait), (2, Says::Transfer)], 0, "transfer"),
        (&[(1, SENDS), (1, Says::Body(b"ab")), (2, Says::Body(b"xx"))], 0, "wait"),
        (&[(1, SENDS), (1, Says::Body(b"ab")), (1, Says::Body(b"cd"))], 0, "abcd"),
        (&[(1, SENDS), (1, Says::Body(b"abcde")), (2, Says::No)], 0, "nobody"),
        (&[(1, HAVE), (2, Says::No)], 0, "nobody"),
        (&[(1, Says::No), (2, Says::No), (3, HAVE)], 0, "nobody"),
    ];
    for (answers, silent, expected) in cases {
        assert_eq!(step(answers, silent), expected, "{answers:?}");
    }
}

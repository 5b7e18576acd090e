use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Fault, Subject, excerpt, pattern, split};

/// One test: an input, and the answers that its specification allows.
#[derive(Clone, Debug, Deserialize)]
pub struct Vector {
    id: String,
    rule: String,
    level: Level,
    source: String,
    about: String,
    op: String,
    input: Map<String, Value>,
    verdict: Verdict,
    expect: Option<Value>,
    refusal: Option<Value>,
}

/// How strongly a specification asks for what a [`Vector`] tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// It is required.
    Must,
    /// It is recommended.
    Should,
}

/// How a subject fared with one [`Vector`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its answer is allowed.
    Passed,
    /// It says that it does not implement the operation.
    Unsupported,
    /// It gave another answer, or none. The text says what happened, in printable ASCII.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Valid,
    Invalid,
    Acceptable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Refused,
    Unsupported,
}

impl Vector {
    /// Its lasting name, such as `bep6/set/published-k7`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of the rule that it tests.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// Whether that is required or recommended.
    pub fn level(&self) -> Level {
        self.level
    }

    /// Where its expected answer comes from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// What it checks, in a sentence.
    pub fn about(&self) -> &str {
        &self.about
    }

    /// Puts the input to `subject`, which sees neither the vector's name nor its expected answer.
    pub fn run(&self, subject: &mut dyn Subject) -> Outcome {
        for (index, (split, input)) in split::inputs(&self.input).into_iter().enumerate() {
            let problem = match ask(subject, &self.op, input) {
                Ok((Status::Unsupported, _)) if index == 0 => return Outcome::Unsupported,
                Ok((status, answer)) => self.judge(status, &answer).err(),
                Err(fault) => Some(fault.to_string()),
            };
            if let Some(problem) = problem {
                return Outcome::Failed(format!("{split}{problem}"));
            }
        }
        Outcome::Passed
    }

    fn judge(&self, status: Status, answer: &Value) -> Result<(), String> {
        let shown = || excerpt(&answer.to_string());
        let expected = match (status, self.verdict) {
            (Status::Ok, Verdict::Invalid) => return Err(format!("accepted invalid input: {}", shown())),
            (Status::Refused, Verdict::Valid) => return Err(format!("refused valid input: {}", shown())),
            (Status::Unsupported, _) => return Err("unsupported, though the whole stream was not".into()),
            (Status::Ok, _) => &self.expect,
            (Status::Refused, _) => &self.refusal,
        };
        expected.iter().try_for_each(|expected| pattern::check(expected, answer, "answer"))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Must => "must",
            Self::Should => "should",
        })
    }
}

/// Sends an invented operation, which a working subject calls unsupported.
///
/// Without this, a program that refuses everything would pass every invalid vector.
pub fn admits_unsupported(subject: &mut dyn Subject) -> Result<(), Fault> {
    match ask(subject, "no.such.operation", Map::new())? {
        (Status::Unsupported, _) => Ok(()),
        (_, answer) => Err(Fault::Garbage(excerpt(&answer.to_string()))),
    }
}

fn ask(subject: &mut dyn Subject, op: &str, input: Map<String, Value>) -> Result<(Status, Value), Fault> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let seq = NEXT.fetch_add(1, Ordering::Relaxed);
    let line = subject.ask(&json!({"seq": seq, "op": op, "input": input}).to_string())?;
    let answer = serde_json::from_str::<Value>(&line).unwrap_or_default();
    match Status::deserialize(&answer["status"]) {
        Ok(status) if answer["seq"] == seq => Ok((status, answer)),
        _ => {
            subject.reset();
            Err(Fault::Garbage(excerpt(&line)))
        }
    }
}
